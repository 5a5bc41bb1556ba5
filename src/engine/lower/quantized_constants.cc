// Weights that pass through QuantizeLinear or DequantizeLinear are converted once, and not for
// every plan. The result keeps its address, so the forms made from it are found again too.

#include <bit>

#include "engine/lower/lower.h"
#include "engine/weight_cache.h"
#include "ops/evaluate.h"
#include "ops/quantized/quantize.h"

namespace plumb {

bool fold_quantization(Lowering& lowering, const Trace::Step& step) {
  const Op& op = *step.op;
  if (!(is_quantize(op) || is_dequantize(op)) ||
      op.spec().attributes.find("precision") != nullptr) {
    return false;
  }
  PlanBuilder& builder = lowering.builder;
  Tensors inputs;
  for (const Term input : step.inputs) {
    inputs.push_back(
        input ? builder.tensor_of(lowering.view(input)).converted(lowering.trace.dtype(input))
              : Tensor());
  }
  const Operand& result = lowering.trace[step.outputs[0]];
  const std::optional<size_t> axis = scale_axis(op, result.rank());
  if (inputs[1].size() != 1 && !axis) {
    return false;
  }
  std::vector<int64_t> details = {static_cast<int64_t>(result.dtype),
                                  static_cast<int64_t>(axis.value_or(0)), std::ssize(result.shape)};
  details.insert(details.end(), result.shape.begin(), result.shape.end());
  details.push_back(inputs[1].size());
  for (size_t i = 1; i < inputs.size() && inputs[i]; ++i) {
    for (const double parameter : inputs[i].to_doubles()) {
      details.push_back(std::bit_cast<int64_t>(parameter));
    }
  }
  const Tensor folded =
      builder.weights().get(inputs[0], WeightCache::Form::Mapped, std::move(details),
                            [&] { return evaluate(step.op, inputs).front(); });
  lowering.define(step.outputs[0], builder.constant(folded));
  return true;
}

}  // namespace plumb
