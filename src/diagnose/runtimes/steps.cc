#include "diagnose/runtimes/steps.h"

#include <algorithm>

#include "graph/data_flow.h"
#include "ops/quantized/quantize.h"
#include "precision/round_trips.h"

namespace plumb {
namespace {

/// What runtimes merge into the integer layer before it: an activation, or a bias.
bool ends_a_layer(const Graph& graph, const Node& node) {
  const auto is_constant = [&](ValueId id) { return static_cast<bool>(graph.constant(id)); };
  return node.op->traits().activation == Activation::Clamp ||
         (node.op->is("Add") && std::any_of(node.inputs.begin(), node.inputs.end(), is_constant));
}

/// For each node, whether its results lie between DequantizeLinear and QuantizeLinear.
std::vector<bool> inside_integer_groups(const Graph& graph) {
  const size_t count = graph.nodes().size();
  std::vector<bool> follows_dequantize(count);
  for (NodeId id = 0; id < count; ++id) {
    const Node& node = graph.node(id);
    follows_dequantize[id] =
        std::any_of(node.inputs.begin(), node.inputs.end(), [&](ValueId input) {
          const NodeId producer = input == kNone ? kNone : graph.producer(input);
          return producer != kNone && (is_dequantize(*graph.node(producer).op) ||
                                       (follows_dequantize[producer] && ends_a_layer(graph, node)));
        });
  }

  std::vector<bool> is_inside(count);
  for (NodeId id = count; id-- > 0;) {
    const Node& node = graph.node(id);
    const std::vector<NodeId>& readers = graph.consumers(node.outputs[0]);
    const bool is_quantized = std::all_of(readers.begin(), readers.end(), [&](NodeId reader) {
      return is_quantize(*graph.node(reader).op) ||
             (is_inside[reader] && ends_a_layer(graph, graph.node(reader)));
    });
    is_inside[id] = is_dequantize(*node.op) || (follows_dequantize[id] && is_quantized &&
                                                node.outputs.size() == 1 && !is_quantize(*node.op));
  }
  return is_inside;
}

}  // namespace

Steps::Steps(const Graph& graph, const SourceFile* source)
    : graph_(graph),
      nodes_(graph.nodes().size()),
      reads_(graph.nodes().size()),
      readers_(graph.values().size()) {
  const std::vector<bool> is_data = depends_on_data(graph);
  const std::vector<bool> is_inside = inside_integer_groups(graph);
  const std::unordered_set<std::string> roundings = deliberate_roundings(graph);
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    const std::vector<ValueId>& outputs = graph.node(id).outputs;
    const bool ends_the_graph =
        std::any_of(outputs.begin(), outputs.end(), [&](ValueId v) { return graph.is_output(v); });
    const bool is_in_file = std::all_of(outputs.begin(), outputs.end(), [&](ValueId v) {
      return source == nullptr || source->has(graph.value(v));
    });
    if (ends_the_graph || (is_data[outputs[0]] && is_in_file && !is_inside[id] &&
                           !roundings.contains(graph.node(id).name))) {
      all_.insert(id);
      gather(id, is_data);
    }
  }
}

void Steps::gather(NodeId step, const std::vector<bool>& is_data) {
  std::set<NodeId> seen = {step};
  for (std::vector<NodeId> pending = {step}; !pending.empty();) {
    const Node& node = graph_.node(pending.back());
    pending.pop_back();
    for (const ValueId input : node.inputs) {
      if (input == kNone || graph_.constant(input)) {
        continue;
      }
      const NodeId producer = graph_.producer(input);
      if (producer == kNone || all_.contains(producer)) {
        reads_[step].insert(input);
      } else if (seen.insert(producer).second) {
        pending.push_back(producer);
      }
    }
  }
  std::copy_if(seen.begin(), seen.end(), std::back_inserter(nodes_[step]),
               [&](NodeId id) { return id == step || is_data[graph_.node(id).outputs[0]]; });
  for (const ValueId input : reads_[step]) {
    readers_[input].push_back(step);
  }
}

std::vector<NodeId> Steps::nodes_of(const Piece& piece) const {
  std::set<NodeId> nodes;
  for (const NodeId step : piece) {
    nodes.insert(nodes_[step].begin(), nodes_[step].end());
  }
  return {nodes.begin(), nodes.end()};
}

std::vector<ValueId> Steps::inputs_of(const Piece& piece) const {
  std::set<ValueId> inputs;
  for (const NodeId step : piece) {
    std::copy_if(reads_[step].begin(), reads_[step].end(), std::inserter(inputs, inputs.end()),
                 [&](ValueId id) { return !piece.contains(graph_.producer(id)); });
  }
  return {inputs.begin(), inputs.end()};
}

std::vector<ValueId> Steps::outputs_of(const Piece& piece) const {
  std::vector<ValueId> outputs = results_of(piece);
  std::erase_if(outputs, [&](ValueId id) {
    return !graph_.is_output(id) && std::all_of(readers_[id].begin(), readers_[id].end(),
                                                [&](NodeId step) { return piece.contains(step); });
  });
  return outputs;
}

std::vector<ValueId> Steps::results_of(const Piece& piece) const {
  std::vector<ValueId> results;
  for (const NodeId step : piece) {
    const std::vector<ValueId>& outputs = graph_.node(step).outputs;
    std::copy_if(outputs.begin(), outputs.end(), std::back_inserter(results),
                 [&](ValueId id) { return graph_.is_output(id) || !readers_[id].empty(); });
  }
  return results;
}

Piece Steps::producers_of(NodeId step, const Piece& within) const {
  Piece producers;
  for (const ValueId input : reads_[step]) {
    if (within.contains(graph_.producer(input))) {
      producers.insert(graph_.producer(input));
    }
  }
  return producers;
}

std::vector<NodeId> Steps::ancestors_of(NodeId step, const Piece& within) const {
  std::vector<NodeId> ancestors = {step};
  Piece seen = {step};
  for (size_t i = 0; i < ancestors.size(); ++i) {
    for (const NodeId producer : producers_of(ancestors[i], within)) {
      if (seen.insert(producer).second) {
        ancestors.push_back(producer);
      }
    }
  }
  return ancestors;
}

}  // namespace plumb
