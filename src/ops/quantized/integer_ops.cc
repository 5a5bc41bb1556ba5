#include "ops/quantized/integer_ops.h"

#include <numeric>

#include "ops/evaluate.h"
#include "ops/registry.h"

namespace plumb {
namespace {

OpSpec internal(std::string type, Attributes attributes = {}) {
  return {.type = std::move(type),
          .attributes = std::move(attributes),
          .domain = std::string(kInternalDomain)};
}

/// Calls `action(element, channel)` for every element, where the channels lie along `axis`.
template <typename Action>
void for_each_element(const Shape& shape, size_t axis, const Action& action) {
  const int64_t inner = element_count(std::span(shape).subspan(axis + 1));
  const int64_t count = element_count(shape);
  for (int64_t i = 0; i < count; ++i) {
    action(static_cast<size_t>(i), static_cast<size_t>(i / inner % shape[axis]));
  }
}

Tensor centred(const Tensor& levels, const std::vector<int32_t>& zeros, size_t axis) {
  std::vector<int64_t> steps = levels.to_int64s();
  for_each_element(levels.shape(), axis,
                   [&](size_t i, size_t channel) { steps[i] -= zeros[channel % zeros.size()]; });
  return Tensor::of(levels.shape(), steps);
}

void requantize_all(const Requantization& rule, const std::vector<int64_t>& sums, size_t axis,
                    Tensor& output) {
  std::vector<float> results(sums.size());
  for_each_element(output.shape(), axis,
                   [&](size_t i, size_t channel) { results[i] = rule.result(sums[i], channel); });
  convert_elements(Tensor::vector(results), output);
}

size_t level_count(DType dtype) {
  return size_t{1} << (8 * size_of(dtype));
}

}  // namespace

IntegerLayer::IntegerLayer(Parameters parameters)
    : PlainOp(internal("Integer" + parameters.product->type())),
      parameters_(std::move(parameters)) {}

std::vector<DType> IntegerLayer::output_types(InputTypes /*inputs*/) const {
  return {parameters_.rule.dtype};
}

std::vector<Shape> IntegerLayer::output_shapes(Operands inputs) const {
  return parameters_.product->output_shapes(std::vector{inputs[0], inputs[1]});
}

int64_t IntegerLayer::macs(Operands inputs) const {
  return parameters_.product->macs(std::vector{inputs[0], inputs[1]});
}

void IntegerLayer::evaluate(Inputs inputs, Outputs outputs) const {
  const auto& [product, input_zero, weight_zeros, rule] = parameters_;
  const bool is_conv = product->is("Conv");
  const OpPtr exact =
      is_conv ? make_op(internal("Int64Conv", product->spec().attributes)) : product;
  const auto zero = static_cast<int32_t>(inputs[2] ? inputs[2].to_int64() : input_zero);
  const Tensors factors = {centred(inputs[0], {zero}, 0),
                           centred(inputs[1], weight_zeros, is_conv ? 0 : inputs[1].rank() - 1)};
  const Tensor sums = plumb::evaluate(exact, factors).front();
  requantize_all(rule, sums.to_int64s(), is_conv ? 1 : sums.rank() - 1, outputs[0]);
}

IntegerPool::IntegerPool(Parameters parameters)
    : PlainOp(internal("Integer" + parameters.pool->type())), parameters_(std::move(parameters)) {}

std::vector<DType> IntegerPool::output_types(InputTypes inputs) const {
  return {is_max() ? inputs[0] : parameters_.rule.dtype};
}

std::vector<Shape> IntegerPool::output_shapes(Operands inputs) const {
  return parameters_.pool->output_shapes(inputs);
}

void IntegerPool::evaluate(Inputs inputs, Outputs outputs) const {
  if (outputs[0].size() == 0) {
    return;
  }
  const Window window = parameters_.pool->window(inputs[0].shape());
  const int64_t plane_size = volume_of(window, &WindowAxis::input);
  const int64_t positions = volume_of(window, &WindowAxis::output);
  const std::vector<int64_t> levels = inputs[0].to_int64s();
  std::vector<int64_t> results(static_cast<size_t>(outputs[0].size()), is_max() ? INT64_MIN : 0);
  std::vector<WindowTap> taps;
  for (int64_t at = 0; at < positions; ++at) {
    find_taps(window, at, taps);
    for (int64_t plane = 0; plane < outputs[0].size() / positions; ++plane) {
      int64_t& result = results[plane * positions + at];
      for (const WindowTap& tap : taps) {
        const int64_t level = levels[plane * plane_size + tap.offset];
        result = is_max() ? std::max(result, level) : result + level - parameters_.input_zero;
      }
    }
  }
  if (is_max()) {
    convert_elements(Tensor::vector(results), outputs[0]);
  } else {
    requantize_all(parameters_.rule, results, 1, outputs[0]);
  }
}

IntegerAdd::IntegerAdd(const QuantizedSum& sum) : PlainOp(internal("IntegerAdd")), sum_(sum) {}

std::vector<DType> IntegerAdd::output_types(InputTypes /*inputs*/) const {
  return {sum_.dtype};
}

std::vector<Shape> IntegerAdd::output_shapes(Operands inputs) const {
  return {inputs[0].shape};
}

void IntegerAdd::evaluate(Inputs inputs, Outputs outputs) const {
  const std::vector<int64_t> first = inputs[0].to_int64s();
  const std::vector<int64_t> second = inputs[1].to_int64s();
  std::vector<float> results;
  for (size_t i = 0; i < first.size(); ++i) {
    results.push_back(sum_.result(static_cast<int32_t>(first[i]), static_cast<int32_t>(second[i])));
  }
  convert_elements(Tensor::vector(results), outputs[0]);
}

IntegerTable::IntegerTable() : PlainOp(internal("IntegerTable")) {}

Tensor IntegerTable::all_levels(DType dtype) {
  std::vector<int32_t> bits(level_count(dtype));
  std::iota(bits.begin(), bits.end(), 0);
  return Tensor::vector(bits).converted(dtype);  // which wraps
}

std::vector<DType> IntegerTable::output_types(InputTypes inputs) const {
  return {inputs[1]};
}

std::vector<Shape> IntegerTable::output_shapes(Operands inputs) const {
  return {inputs[0].shape};
}

void IntegerTable::evaluate(Inputs inputs, Outputs outputs) const {
  const std::vector<int64_t> table = inputs[1].to_int64s();
  std::vector<int64_t> results = inputs[0].to_int64s();
  for (int64_t& level : results) {
    level = table[static_cast<size_t>(level) % table.size()];
  }
  convert_elements(Tensor::vector(results), outputs[0]);
}

}  // namespace plumb
