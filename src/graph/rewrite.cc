#include "graph/rewrite.h"

#include "support/error.h"

namespace plumb {
namespace {

std::string claim_name(std::unordered_set<std::string>& taken, const std::string& wanted) {
  std::string name = wanted;
  for (int suffix = 2; !taken.insert(name).second; ++suffix) {
    name = fmt::format("{}_{}", wanted, suffix);
  }
  return name;
}

}  // namespace

Rewrite::Rewrite(const Graph& graph)
    : graph_(graph),
      values_(graph.values()),
      slots_(graph.nodes().size() + 1),
      inputs_(graph.inputs()),
      outputs_(graph.outputs()),
      opset_(graph.opset()) {
  for (const Value& known : values_) {
    value_names_.insert(known.name);
  }
  for_each_node(graph,
                [&](const Graph& /*owner*/, const Node& node) { node_names_.insert(node.name); });
}

ValueId Rewrite::add_value(const std::string& name, DType dtype) {
  values_.push_back({.name = claim_name(value_names_, name), .dtype = dtype});
  return values_.size() - 1;
}

ValueId Rewrite::add_constant(const std::string& name, Tensor constant) {
  const ValueId id = add_value(name, constant.dtype());
  values_[id].constant = std::move(constant);
  return id;
}

ValueId Rewrite::add_copy(ValueId original, DType dtype) {
  const ValueId id = add_value(fmt::format("{}_{}", values_[original].name, name_of(dtype)), dtype);
  values_[id].source = values_[original].source;
  values_[id].declared = values_[original].declared;
  return id;
}

void Rewrite::set_constant(ValueId id, Tensor constant) {
  values_[id].dtype = constant.dtype();
  values_[id].constant = std::move(constant);
}

void Rewrite::set_type(ValueId id, DType dtype) {
  values_[id].dtype = dtype;
}

void Rewrite::set_declared(ValueId id, std::optional<DeclaredShape> declared) {
  values_[id].declared = std::move(declared);
}

void Rewrite::replace(const std::vector<NodeId>& old, std::vector<Node> nodes) {
  std::vector<std::string> sources;
  for (const NodeId id : old) {
    const Node& node = graph_.node(id);
    if (slots_[id].replacement) {
      throw std::logic_error(fmt::format("{} is replaced twice", describe(node)));
    }
    slots_[id].replacement.emplace();
    sources.insert(sources.end(), node.sources.begin(), node.sources.end());
  }
  // Several nodes in a row may stand for one imported layer.
  sources.erase(std::unique(sources.begin(), sources.end()), sources.end());
  for (Node& node : nodes) {
    node.sources = sources;
    if (node.name.empty()) {
      const std::string& stem = graph_.node(old.front()).name;
      node.name = claim_name(node_names_, fmt::format("{}_{}", stem, node.op->type()));
    }
  }
  slots_[*std::max_element(old.begin(), old.end())].replacement = std::move(nodes);
}

void Rewrite::insert_before(NodeId position, Node node) {
  const std::string& written = values_[node.outputs.front()].name;
  node.name = claim_name(node_names_, fmt::format("{}_{}", written, node.op->type()));
  slots_.at(position).inserted.push_back(std::move(node));
}

std::vector<Node> Rewrite::edited_nodes() {
  std::vector<Node> nodes;
  const auto append = [&](std::vector<Node>& more) {
    std::move(more.begin(), more.end(), std::back_inserter(nodes));
  };
  for (NodeId id = 0; id < slots_.size(); ++id) {
    append(slots_[id].inserted);
    if (slots_[id].replacement) {
      append(*slots_[id].replacement);
    } else if (id < graph_.nodes().size()) {
      nodes.push_back(graph_.node(id));
    }
  }
  return nodes;
}

std::vector<Node> Rewrite::without_dead(std::vector<Node> nodes) {
  std::vector<bool> is_live(values_.size());
  for (const ValueId output : outputs_) {
    is_live[output] = true;
  }
  std::vector<Node> kept;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (std::none_of(node->outputs.begin(), node->outputs.end(),
                     [&](ValueId id) { return is_live[id]; })) {
      continue;
    }
    for (const ValueId input : node->inputs) {
      if (input != kNone) {
        is_live[input] = true;
      }
    }
    kept.push_back(std::move(*node));
  }
  std::reverse(kept.begin(), kept.end());
  for (ValueId id = 0; id < values_.size(); ++id) {
    if (!is_live[id]) {
      values_[id].constant = {};
    }
  }
  return kept;
}

Graph Rewrite::finish() && {
  std::vector<Node> nodes = without_dead(edited_nodes());
  Graph graph(opset_, graph_.limits());
  for (Value& edited : values_) {
    graph.add_value(std::move(edited));
  }
  for (Node& node : nodes) {
    graph.add_node(std::move(node));
  }
  graph.set_inputs(std::move(inputs_), graph_.capture_count());
  graph.set_outputs(std::move(outputs_));
  graph.verify();
  return graph;
}

Graph extract_outputs(const Graph& graph, const std::vector<std::string>& names) {
  std::vector<ValueId> outputs;
  for (const std::string& name : names) {
    const ValueId id = graph.find_value(name);
    if (id == kNone) {
      fail(ErrorKind::Usage, "the model has no tensor named '{}'; `plumb inspect` lists them",
           name);
    }
    if (std::find(outputs.begin(), outputs.end(), id) == outputs.end()) {
      outputs.push_back(id);
    }
  }
  Rewrite rewrite(graph);
  rewrite.set_outputs(std::move(outputs));
  Graph cut = std::move(rewrite).finish();

  std::vector<ValueId> inputs = cut.inputs();
  std::erase_if(inputs,
                [&](ValueId id) { return cut.consumers(id).empty() && !cut.is_output(id); });
  cut.set_inputs(std::move(inputs));
  return cut;
}

}  // namespace plumb
