#include "ops/builder.h"

#include <algorithm>
#include <utility>

#include "ops/registry.h"

namespace plumb {

ValueId GraphBuilder::scalar(double value, ValueId like) {
  const DType dtype = type_of(like);
  return constant(
      Tensor::scalar(value).converted(dtype == DType::Undefined ? DType::Float32 : dtype));
}

ValueId GraphBuilder::apply(std::string_view type, const ValueIds& inputs, Attributes attributes) {
  return apply(type, inputs, std::move(attributes), 1).front();
}

ValueIds GraphBuilder::apply(std::string_view type, const ValueIds& inputs, Attributes attributes,
                             size_t output_count) {
  return add_node(make(type, std::move(attributes), output_count), inputs);
}

ValueIds GraphBuilder::unsupported(OpSpec spec, std::string reason, const ValueIds& inputs) {
  return add_node(std::make_shared<UnsupportedOp>(std::move(spec), std::move(reason)), inputs);
}

OpPtr GraphBuilder::make(std::string_view type, Attributes attributes, size_t output_count) const {
  return make_op({std::string(type), std::move(attributes), opset_, output_count});
}

bool GraphBuilder::are_typed(const ValueIds& inputs) const {
  return std::all_of(inputs.begin(), inputs.end(),
                     [&](ValueId id) { return id == kNone || type_of(id) != DType::Undefined; });
}

std::vector<DType> GraphBuilder::result_types(const Op& op, const ValueIds& inputs) const {
  std::vector<DType> types;
  if (!op.is_supported() || !are_typed(inputs)) {
    types.resize(op.output_count(), DType::Undefined);
    return types;
  }
  for (const ValueId id : inputs) {
    types.push_back(id == kNone ? DType::Undefined : type_of(id));
  }
  return checked_output_types(op, types);
}

Patch::Patch(Rewrite& rewrite, std::string prefix)
    : Patch(rewrite, std::move(prefix), rewrite.graph().opset()) {}

Patch::Patch(Rewrite& rewrite, std::string prefix, int opset)
    : GraphBuilder(opset), rewrite_(rewrite), prefix_(std::move(prefix)) {}

ValueId Patch::apply_as(const std::string& name, const OpPtr& op, const ValueIds& inputs) {
  return add_named(name, op, inputs).front();
}

Patch& Patch::apply_into(ValueId result, std::string_view type, ValueIds inputs,
                         Attributes attributes) {
  nodes_.push_back(
      {.op = make(type, std::move(attributes)), .inputs = std::move(inputs), .outputs = {result}});
  return *this;
}

void Patch::replace(const std::vector<NodeId>& old) {
  nodes_.back().outputs = rewrite_.graph().node(*std::max_element(old.begin(), old.end())).outputs;
  rewrite_.replace(old, std::exchange(nodes_, {}));
}

void Patch::insert_before(NodeId position) {
  for (Node& node : std::exchange(nodes_, {})) {
    rewrite_.insert_before(position, std::move(node));
  }
}

ValueId Patch::add_constant(const Tensor& value, std::string_view role) {
  return rewrite_.add_constant(prefix_ + std::string(role), value);
}

ValueIds Patch::add_node(const OpPtr& op, const ValueIds& inputs) {
  return add_named(prefix_ + op->type(), op, inputs);
}

ValueIds Patch::add_named(const std::string& name, const OpPtr& op, const ValueIds& inputs) {
  ValueIds outputs;
  for (const DType type : result_types(*op, inputs)) {
    outputs.push_back(rewrite_.add_value(name, type));
  }
  nodes_.push_back({.op = op, .inputs = inputs, .outputs = outputs});
  return outputs;
}

}  // namespace plumb
