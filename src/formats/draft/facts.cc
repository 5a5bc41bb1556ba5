#include "formats/draft/facts.h"

#include "formats/draft/open_shapes.h"
#include "ops/evaluate.h"
#include "ops/registry.h"
#include "ops/shape_walk.h"
#include "support/error.h"

namespace plumb {
namespace {

// A constant may always have kSmallElements, and beyond that as many as its inputs together.
constexpr int64_t kSmallElements = 1 << 16;

bool is_omitted(const Facts& facts) {
  return facts.dtype == DType::Undefined;
}

bool is_known(const Facts& facts) {
  return is_omitted(facts) || facts.constant;
}

/// The exact shapes, or none if they depend on something unknown.
std::vector<Shape> fixed_shapes(const OpPtr& op, const std::vector<Facts>& inputs) {
  std::vector<Operand> operands;
  for (const Facts& input : inputs) {
    if (!is_omitted(input) && !input.has_fixed_shape()) {
      return {};
    }
    operands.push_back({input.dtype, input.shape.value_or(Shape()), input.constant});
  }
  std::vector<Shape> shapes;
  for (const Operand& result : infer_results(op, operands)) {
    shapes.push_back(result.shape);
  }
  return shapes;
}

Tensors computed(const OpPtr& op, const std::vector<Facts>& inputs,
                 const std::vector<Shape>& shapes) {
  if (shapes.empty() || op->traits().dequantizes ||
      !std::all_of(inputs.begin(), inputs.end(), is_known)) {
    return {};
  }
  Tensors constants;
  int64_t allowed = 0;
  for (const Facts& input : inputs) {
    constants.push_back(input.constant);
    allowed += input.constant.size();
  }
  const bool is_large = element_count(shapes.front()) > std::max(allowed, kSmallElements);
  return is_large ? Tensors() : evaluate(op, constants);
}

Tensor known_elements(const Facts& facts) {
  if (facts.constant && is_integer(facts.dtype) && facts.constant.size() <= int64_t{kMaxRank}) {
    return facts.constant.converted(DType::Int64);
  }
  const bool is_few = facts.has_fixed_shape() && facts.shape->size() <= 1 &&
                      element_count(*facts.shape) <= int64_t{kMaxRank};
  if (facts.partial || !is_few || !is_integer(facts.dtype)) {
    return facts.partial;
  }
  return Tensor::of(*facts.shape, Shape(element_count(*facts.shape), kUnknown));
}

/// Follows the known sizes of a shape through the operators that take it apart and reassemble it.
Tensor partial_result(const OpPtr& op, const std::vector<Facts>& inputs, DType dtype) {
  if (op->is("Shape") && inputs[0].shape) {
    Shape sizes = *inputs[0].shape;
    std::replace(sizes.begin(), sizes.end(), kOpen, kUnknown);
    return Tensor::vector(sizes);
  }
  if (op->is("Cast")) {
    return dtype == DType::Int32 || dtype == DType::Int64 ? inputs[0].partial : Tensor();
  }
  if (!op->is("Concat") && !op->is("Gather") && !op->is("Slice") && !op->is("Squeeze") &&
      !op->is("Unsqueeze")) {
    return {};
  }
  Tensors arguments;
  for (const Facts& input : inputs) {
    const bool is_data = arguments.empty() || op->is("Concat");
    arguments.push_back(is_data ? known_elements(input) : input.constant);
    if (!arguments.back() && !is_omitted(input)) {
      return {};
    }
  }
  return evaluate(op, arguments).front();
}

void add_partial(const Tensor& partial, Facts& result) {
  const std::span<const int64_t> elements = partial.values<int64_t>();
  if (std::none_of(elements.begin(), elements.end(), is_unknown)) {
    result = facts_of(partial.converted(result.dtype));
  } else {
    result.partial = partial;
    result.shape = partial.shape();
  }
}

void add_facts(const OpPtr& op, const std::vector<Facts>& inputs, std::vector<Facts>& results) {
  const std::vector<Shape> shapes = fixed_shapes(op, inputs);
  const Tensors constants = computed(op, inputs, shapes);
  for (size_t i = 0; i < results.size(); ++i) {
    results[i].shape = shapes.empty() ? open_shape(op, inputs, i) : shapes[i];
    if (!constants.empty()) {
      results[i].constant = constants[i];
    }
  }
  if (constants.empty()) {
    if (const Tensor partial = partial_result(op, inputs, results[0].dtype)) {
      add_partial(partial, results[0]);
    }
  }
}

}  // namespace

bool Facts::has_fixed_shape() const {
  return shape && std::find(shape->begin(), shape->end(), kOpen) == shape->end();
}

int64_t Facts::size(int64_t axis) const {
  const int64_t rank = shape ? std::ssize(*shape) : 0;
  return axis >= -rank && axis < rank ? (*shape)[resolve_axis(axis, shape->size())] : kOpen;
}

Facts facts_of(const Tensor& constant) {
  return {.dtype = constant.dtype(), .shape = constant.shape(), .constant = constant};
}

std::vector<Facts> infer_facts(const OpPtr& op, const std::vector<Facts>& inputs) {
  std::vector<DType> input_types;
  input_types.reserve(inputs.size());
  for (const Facts& input : inputs) {
    input_types.push_back(input.dtype);
  }
  std::vector<Facts> results;
  for (const DType dtype : checked_output_types(*op, input_types)) {
    results.push_back({.dtype = dtype});
  }
  try {
    add_facts(op, inputs, results);
  } catch (const Error&) {
    // The rank is kept where it can be, so that the nodes that follow are still translated.
    for (Facts& result : results) {
      result = {.dtype = result.dtype, .shape = rank_alone(op, inputs)};
    }
  }
  return results;
}

std::vector<Facts> infer_ranks(const OpPtr& op, const std::vector<Facts>& inputs) {
  return std::vector<Facts>(op->output_count(), {.shape = rank_alone(op, inputs)});
}

}  // namespace plumb
