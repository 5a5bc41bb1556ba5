#include "ops/trace.h"

#include <algorithm>
#include <utility>

#include "ops/evaluate.h"
#include "ops/registry.h"
#include "support/error.h"

namespace plumb {

int64_t require_within(const Limits& limits, DType dtype, const Shape& shape) {
  const int64_t bytes = element_count(shape) * static_cast<int64_t>(size_of(dtype));
  if (bytes > std::min(limits.tensor_bytes, limits.memory_bytes)) {
    limits.require_tensor(bytes, fmt::format("{} of shape {}", name_of(dtype), to_string(shape)));
  }
  return bytes;
}

Term Trace::add(Operand operand) {
  element_count(operand.shape);
  operands_.push_back(std::move(operand));
  return {operands_.size() - 1};
}

Term Trace::scalar(double value, Term like) {
  return constant(Tensor::scalar(value).converted(dtype(like)));
}

const Operand& Trace::operator[](Term term) const {
  static const Operand absent;
  return term ? operands_[term.index] : absent;
}

std::vector<Operand> Trace::operands_of(const Terms& terms) const {
  std::vector<Operand> operands;
  operands.reserve(terms.size());
  for (const Term term : terms) {
    operands.push_back((*this)[term]);
  }
  return operands;
}

int64_t Trace::macs(const Step& step) const {
  return step.op->macs(operands_of(step.inputs));
}

bool Trace::can_apply(const Op& op, const Terms& inputs) const {
  const InputSet needed = op.traits().shape_inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] && needed.contains(i) && !(*this)[inputs[i]].value) {
      return false;
    }
  }
  return dynamic_cast<const PlainOp*>(&op) != nullptr ||
         dynamic_cast<const CompositeOp*>(&op) != nullptr;
}

Terms Trace::apply(const OpPtr& op, const Terms& inputs) {
  if (!can_apply(*op, inputs)) {
    fail(ErrorKind::Unsupported, "the shape of {}'s result is not known before it runs",
         op->type());
  }
  std::vector<DType> input_types;
  for (const Term input : inputs) {
    input_types.push_back(dtype(input));
  }
  const std::vector<DType> types = checked_output_types(*op, input_types);
  if (const auto* composite = dynamic_cast<const CompositeOp*>(op.get())) {
    return apply_composite(*composite, inputs, types);
  }
  return apply_plain(std::static_pointer_cast<const PlainOp>(op), inputs, types);
}

Terms Trace::apply_plain(std::shared_ptr<const PlainOp> op, const Terms& inputs,
                         const std::vector<DType>& types) {
  const std::vector<Operand> operands = operands_of(inputs);
  const std::vector<Shape> shapes = op->output_shapes(operands);
  std::vector<Operand> results;
  for (size_t i = 0; i < types.size(); ++i) {
    results.push_back({types[i], shapes.at(i)});
  }
  const auto is_known = [](const Operand& operand) { return !operand || operand.value; };
  const bool folds = op->traits().role == Role::ReadsShape ||
                     std::all_of(operands.begin(), operands.end(), is_known);
  if (folds) {
    for (const Operand& result : results) {
      evaluated_bytes_ += require_within(limits_, result.dtype, result.shape);
    }
    limits_.require_memory(evaluated_bytes_, "the constants that are computed up to here");
    evaluate_known(*op, operands, results);
  }
  Terms outputs;
  for (Operand& result : results) {
    outputs.push_back(add(std::move(result)));
  }
  if (!folds) {
    steps_.push_back({std::move(op), inputs, outputs});
  }
  return outputs;
}

Terms Trace::apply_composite(const CompositeOp& op, Terms inputs, const std::vector<DType>& types) {
  for (Term& input : inputs) {
    input = cast(input, carrier_of(dtype(input)));
  }
  const DType outer = std::exchange(accumulator_, op.spec().accumulator);
  Terms outputs = op.expand(*this, inputs);
  accumulator_ = outer;
  outputs.resize(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    if (!outputs[i]) {
      fail(ErrorKind::Unsupported, "output {} of {} is not supported", i + 1, op.type());
    }
    outputs[i] = cast(outputs[i], types[i]);
  }
  return outputs;
}

Term Trace::apply(std::string_view type, const Terms& inputs, Attributes attributes) {
  return apply(type, inputs, std::move(attributes), 1).front();
}

Terms Trace::apply(std::string_view type, const Terms& inputs, Attributes attributes,
                   size_t output_count) {
  const bool is_internal = find_op(kInternalDomain, type) != nullptr;
  return apply(make_op({.type = std::string(type),
                        .attributes = std::move(attributes),
                        .output_count = output_count,
                        .domain = std::string(is_internal ? kInternalDomain : ""),
                        .accumulator = accumulator_}),
               inputs);
}

Term Trace::reshape(Term x, const Shape& shape) {
  return apply("Reshape", {x, integers(shape)}, {{"allowzero", int64_t{1}}});
}

Term Trace::transpose(Term x, std::vector<int64_t> permutation) {
  return apply("Transpose", {x}, {{"perm", std::move(permutation)}});
}

Term Trace::slice(Term x, int64_t axis, int64_t begin, int64_t end) {
  return apply("Slice", {x, integers({begin}), integers({end}), integers({axis})});
}

Term Trace::cast(Term x, DType dtype) {
  if (!x || (*this)[x].dtype == dtype) {
    return x;
  }
  return apply("Cast", {x}, {{"to", static_cast<int64_t>(dtype)}});
}

}  // namespace plumb
