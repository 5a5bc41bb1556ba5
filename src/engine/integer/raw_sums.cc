#include "engine/integer/raw_sums.h"

#include "ops/registry.h"

namespace plumb::integer {
namespace {

enum Input : size_t { kData, kWeights, kDataZero, kWeightZeros };

/// A longer sum could wrap in int32, and the kernels' sums never do.
constexpr int64_t kLongestSum = INT32_MAX / (UINT8_MAX * UINT8_MAX);

}  // namespace

bool gives_raw_sums(const Op& op) {
  return op.is("MatMulInteger") || op.is("ConvInteger");
}

Term raw_sums_in_floats(Trace& trace, const Deduction& known, const Op& op, InputList<Term> inputs,
                        Term sums) {
  const bool is_conv = op.is("ConvInteger");
  const OpPtr product =
      make_op({.type = is_conv ? "Conv" : "MatMul", .attributes = op.spec().attributes});
  const Trace::Step step{
      std::static_pointer_cast<const PlainOp>(product), {inputs[kData], inputs[kWeights]}, {sums}};
  const Tensor zeros =
      inputs[kWeightZeros] ? known.constant(inputs[kWeightZeros]) : Tensor::scalar(0);
  if (trace[sums].value || !has_elements(trace, step) || !zeros || zeros.rank() > 1 ||
      element_count(trace.shape(inputs[kDataZero])) != 1 ||
      trace.macs(step) / element_count(trace.shape(sums)) > kLongestSum) {
    return {};
  }
  const auto levels = [&](Input input, const Tensor& zero_points) {
    const std::vector<int64_t> values = zero_points.to_int64s();
    return Dequantized{
        inputs[input], trace.dtype(inputs[input]), {1}, {values.begin(), values.end()}};
  };
  const Tensor data_zero = known.constant(inputs[kDataZero]);
  std::optional<Layer> layer =
      product_layer(trace, step, levels(kData, data_zero ? data_zero : Tensor::scalar(0)),
                    levels(kWeights, zeros));
  if (!layer) {
    return {};
  }
  if (inputs[kDataZero] && !data_zero) {
    layer->levels.push_back(inputs[kDataZero]);
  }
  return trace.apply(integer_op(*layer, {}, std::nullopt), layer->levels).front();
}

}  // namespace plumb::integer
