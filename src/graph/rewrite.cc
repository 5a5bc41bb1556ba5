#include "graph/rewrite.h"

#include <set>

#include "support/error.h"

namespace plumb {
namespace {

/// Stops a node from writing the `cut` values. It stays for any other results that are read.
void detach(Rewrite& rewrite, NodeId id, const std::set<ValueId>& cut) {
  Node node = rewrite.graph().node(id);
  const auto is_cut = [&](ValueId output) { return cut.contains(output); };
  if (std::all_of(node.outputs.begin(), node.outputs.end(), is_cut)) {
    rewrite.remove(id);
    return;
  }
  for (ValueId& output : node.outputs) {
    if (is_cut(output)) {
      const Value& old = rewrite.graph().value(output);
      output = rewrite.add_value(old.name + "_unused", old.dtype);
    }
  }
  rewrite.replace({id}, {std::move(node)});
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
    value_names_.reserve(known.name);
  }
  for_each_node(graph,
                [&](const Graph& /*owner*/, const Node& node) { node_names_.reserve(node.name); });
}

ValueId Rewrite::add_value(const std::string& name, DType dtype) {
  values_.push_back({.name = value_names_.claim(name), .dtype = dtype});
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

ValueId Rewrite::take_name(ValueId id, std::string_view suffix, DType dtype) {
  const ValueId heir = add_value(values_[id].name + std::string(suffix), dtype);
  std::swap(values_[id].name, values_[heir].name);
  std::swap(values_[id].source, values_[heir].source);
  values_[heir].declared = values_[id].declared;
  return heir;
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
      node.name = node_names_.claim(fmt::format("{}_{}", stem, node.op->type()));
    }
  }
  slots_[*std::max_element(old.begin(), old.end())].replacement = std::move(nodes);
}

void Rewrite::insert_before(NodeId position, Node node) {
  const std::string& written = values_[node.outputs.front()].name;
  node.name = node_names_.claim(fmt::format("{}_{}", written, node.op->type()));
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

Graph extract(const Graph& graph, const ValueIds& inputs, const ValueIds& outputs) {
  Rewrite rewrite(graph);
  const std::set<ValueId> cut(inputs.begin(), inputs.end());
  std::set<NodeId> producers;
  for (const ValueId id : inputs) {
    if (graph.producer(id) != kNone) {
      producers.insert(graph.producer(id));
      rewrite.set_declared(id, std::nullopt);
    }
  }
  for (const NodeId producer : producers) {
    detach(rewrite, producer, cut);
  }
  rewrite.set_inputs(inputs);
  rewrite.set_outputs(outputs);
  return std::move(rewrite).finish();
}

Graph extract_outputs(const Graph& graph, const std::vector<std::string>& names) {
  ValueIds outputs;
  for (const std::string& name : names) {
    const ValueId id = graph.require_value(name);
    if (std::find(outputs.begin(), outputs.end(), id) == outputs.end()) {
      outputs.push_back(id);
    }
  }
  return without_unused_inputs(extract(graph, graph.inputs(), outputs));
}

Graph without_unused_inputs(Graph graph) {
  ValueIds inputs = graph.inputs();
  std::erase_if(inputs,
                [&](ValueId id) { return graph.consumers(id).empty() && !graph.is_output(id); });
  graph.set_inputs(std::move(inputs));
  return graph;
}

Graph with_more_outputs(Graph graph, const ValueIds& values) {
  ValueIds outputs = graph.outputs();
  std::set<ValueId> present(outputs.begin(), outputs.end());
  std::copy_if(values.begin(), values.end(), std::back_inserter(outputs),
               [&](ValueId id) { return id != kNone && present.insert(id).second; });
  graph.set_outputs(std::move(outputs));
  return graph;
}

}  // namespace plumb
