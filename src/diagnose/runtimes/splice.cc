#include "diagnose/runtimes/splice.h"

#include <algorithm>

#include "ops/registry.h"

namespace plumb {

bool Splice::has_fixed_map(ValueId id) const {
  const Shape& shape = shape_of(id);
  const Shape& other = shapes_.other[id].shape;
  return shape.size() == 4 && other.size() == 4 &&
         std::equal(shape.begin() + 2, shape.end(), other.begin() + 2);
}

ValueId Splice::constant(const Tensor& value) {
  return rewrite_.add_constant(node().name + "/constant", value);
}

ValueId Splice::number(double value) {
  return constant(Tensor::scalar(value).converted(graph_.value(node().inputs[0]).dtype));
}

ValueId Splice::apply(std::string_view type, std::vector<ValueId> inputs, Attributes attributes) {
  return add("", {std::string(type), std::move(attributes), kOpset}, std::move(inputs));
}

ValueId Splice::repeat(std::vector<ValueId> inputs, const Attributes& changes,
                       const std::vector<std::string_view>& dropped) {
  OpSpec spec = node().op->spec();
  for (const Attribute& change : changes) {
    spec.attributes.set(change.name, change.value);
  }
  for (const std::string_view name : dropped) {
    spec.attributes.erase(name);
  }
  return add(node().name, spec, std::move(inputs));
}

ValueId Splice::add(std::string name, const OpSpec& spec, std::vector<ValueId> inputs) {
  const OpPtr op = make_op(spec);
  std::vector<DType> types;
  for (const ValueId input : inputs) {
    types.push_back(input == kNone ? DType::Undefined : rewrite_.value(input).dtype);
  }
  const ValueId output =
      rewrite_.add_value(node().name + "/" + spec.type, checked_output_types(*op, types).front());
  nodes_.push_back({std::move(name), op, std::move(inputs), {output}});
  return output;
}

bool Splice::finish(const std::vector<NodeId>& old) {
  if (std::any_of(old.begin(), old.end(), [&](NodeId id) { return replaced_.contains(id); })) {
    return false;
  }
  replaced_.insert(old.begin(), old.end());
  nodes_.back().outputs = graph_.node(*std::max_element(old.begin(), old.end())).outputs;
  rewrite_.replace(old, std::move(nodes_));
  return true;
}

}  // namespace plumb
