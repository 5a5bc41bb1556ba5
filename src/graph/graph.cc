#include "graph/graph.h"

#include <map>

#include "support/error.h"
#include "support/text.h"

namespace plumb {

std::string describe(const Node& node) {
  return fmt::format("node '{}' ({})", node.name, node.op->type());
}

bool is_layer(const Node& node) {
  return node.op->traits().layer.has_value();
}

std::vector<GraphPtr> bodies_of(const Node& node) {
  std::vector<GraphPtr> bodies;
  for (const Attribute& attribute : node.op->spec().attributes) {
    if (const auto* body = std::get_if<GraphPtr>(&attribute.value)) {
      bodies.push_back(*body);
    }
  }
  return bodies;
}

ValueId Graph::add_value(Value value) {
  values_.push_back(std::move(value));
  links_.emplace_back();
  return values_.size() - 1;
}

void Graph::add_node(Node node) {
  const NodeId id = nodes_.size();
  for (const ValueId input : node.inputs) {
    if (input == kNone) {
      continue;
    }
    std::vector<NodeId>& readers = links_.at(input).consumers;
    if (readers.empty() || readers.back() != id) {
      readers.push_back(id);
    }
  }
  for (const ValueId output : node.outputs) {
    if (links_.at(output).producer != kNone) {
      fail(ErrorKind::Malformed, "{} writes tensor '{}', which is already written", describe(node),
           values_[output].name);
    }
    links_[output].producer = id;
  }
  nodes_.push_back(std::move(node));
}

void Graph::set_inputs(std::vector<ValueId> inputs, size_t capture_count) {
  for (const ValueId id : inputs_) {
    links_[id].is_input = false;
  }
  inputs_ = std::move(inputs);
  capture_count_ = capture_count;
  for (const ValueId id : inputs_) {
    links_.at(id).is_input = true;
  }
}

void Graph::set_outputs(std::vector<ValueId> outputs) {
  for (const ValueId id : outputs_) {
    links_[id].is_output = false;
  }
  outputs_ = std::move(outputs);
  for (const ValueId id : outputs_) {
    links_.at(id).is_output = true;
  }
}

NodeId Graph::sole_consumer(ValueId id) const {
  return consumers(id).size() == 1 && !is_output(id) ? consumers(id).front() : kNone;
}

const Tensor& Graph::constant(ValueId id) const {
  static const Tensor absent;
  return id == kNone ? absent : values_[id].constant;
}

const Tensor& Graph::weights(const Node& node) const {
  return constant(is_layer(node) ? node.input(LayerTraits::kWeights) : kNone);
}

std::vector<DType> Graph::input_types(const Node& node) const {
  std::vector<DType> types;
  types.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) {
    types.push_back(id == kNone ? DType::Undefined : values_[id].dtype);
  }
  return types;
}

ValueId Graph::find_value(std::string_view name) const {
  for (ValueId id = 0; id < values_.size(); ++id) {
    if (values_[id].name == name && is_defined_before(id, nodes_.size())) {
      return id;
    }
  }
  return kNone;
}

ValueId Graph::require_value(std::string_view name) const {
  const ValueId id = find_value(name);
  if (id == kNone) {
    fail(ErrorKind::Usage, "the model has no tensor named '{}'; <<plumb inspect>> lists them",
         name);
  }
  return id;
}

bool Graph::is_defined_before(ValueId id, NodeId reader) const {
  return links_[id].is_input || values_[id].constant || links_[id].producer < reader;
}

void Graph::verify_types(const Node& node) const {
  const auto is_unknown = [&](ValueId id) {
    return id != kNone && values_[id].dtype == DType::Undefined;
  };
  if (std::any_of(node.inputs.begin(), node.inputs.end(), is_unknown)) {
    return;  // It lies past an unsupported operator.
  }
  const std::vector<DType> types = node.op->output_types(input_types(node));
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const Value& output = values_[node.outputs[i]];
    if (types.at(i) != DType::Undefined && types[i] != output.dtype) {
      fail(ErrorKind::Malformed, "it computes {}, but its output '{}' is typed {}",
           name_of(types[i]), output.name, name_of(output.dtype));
    }
  }
}

void Graph::verify() const {
  for (NodeId id = 0; id < nodes_.size(); ++id) {
    const Node& node = nodes_[id];
    for (const ValueId input : node.inputs) {
      if (input != kNone && !is_defined_before(input, id)) {
        fail(ErrorKind::Malformed, "{} reads tensor '{}', which nothing before it defines",
             describe(node), values_[input].name);
      }
    }
    within(describe(node), [&] { verify_types(node); });
  }
  for (const ValueId output : outputs_) {
    if (!is_defined_before(output, nodes_.size())) {
      fail(ErrorKind::Malformed, "nothing defines the output '{}'", values_[output].name);
    }
  }
}

void require_supported(const Graph& graph) {
  std::map<std::string, std::vector<std::string>> nodes_by_reason;
  for_each_node(graph, [&](const Graph& /*owner*/, const Node& node) {
    if (const auto* op = dynamic_cast<const UnsupportedOp*>(node.op.get())) {
      nodes_by_reason[op->reason()].push_back(fmt::format("'{}'", node.name));
    }
  });
  if (nodes_by_reason.empty()) {
    return;
  }
  std::string list;
  for (const auto& [reason, names] : nodes_by_reason) {
    list += fmt::format("\n  {}: {}", listed(names, 3), reason);
  }
  fail(ErrorKind::Unsupported,
       "plumb cannot run these nodes:{}\nExport the model without them, or stop before them with "
       "<<output TENSOR>>.",
       list);
}

}  // namespace plumb
