#include "formats/caffe/merge_scales.h"

#include "graph/rewrite.h"

namespace plumb::caffe {
namespace {

constexpr size_t kScale = 1;
constexpr size_t kBias = 2;

/// The only reader of `id`, if it is a Mul or Add by a constant for each of the channels.
NodeId channel_step_after(const Graph& graph, ValueId id, const Shape& per_channel) {
  if (graph.is_output(id) || graph.consumers(id).size() != 1) {
    return kNone;
  }
  const Node& step = graph.node(graph.consumers(id).front());
  const bool fits = (step.op->is("Mul") || step.op->is("Add")) && step.inputs[0] == id &&
                    graph.constant(step.inputs[1]).shape() == per_channel;
  return fits ? graph.consumers(id).front() : kNone;
}

void merge_after(const Graph& graph, NodeId norm, size_t rank, const std::set<std::string>& kept,
                 Rewrite& rewrite) {
  Node merged = graph.node(norm);
  Tensor scale = graph.constant(merged.inputs[kScale]).clone();
  Tensor bias = graph.constant(merged.inputs[kBias]).clone();
  Shape per_channel(rank - 1, 1);
  per_channel.front() = scale.size();
  std::vector<NodeId> old = {norm};
  while (!kept.contains(graph.value(merged.outputs[0]).name)) {
    const NodeId id = channel_step_after(graph, merged.outputs[0], per_channel);
    if (id == kNone) {
      break;
    }
    const Node& step = graph.node(id);
    const auto operand = graph.constant(step.inputs[1]).values<float>();
    for (size_t c = 0; c < operand.size(); ++c) {
      if (step.op->is("Mul")) {
        scale.mutable_values<float>()[c] *= operand[c];
        bias.mutable_values<float>()[c] *= operand[c];
      } else {
        bias.mutable_values<float>()[c] += operand[c];
      }
    }
    merged.outputs = step.outputs;
    old.push_back(id);
  }
  if (old.size() > 1) {
    rewrite.set_constant(merged.inputs[kScale], scale);
    rewrite.set_constant(merged.inputs[kBias], bias);
    rewrite.replace(old, {merged});
  }
}

}  // namespace

Graph merge_scales(const Graph& graph, const std::set<std::string>& kept) {
  Rewrite rewrite(graph);
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    const Node& node = graph.node(id);
    const std::optional<DeclaredShape>& shape = graph.value(node.outputs[0]).declared;
    if (node.op->is("BatchNormalization") && shape) {
      merge_after(graph, id, shape->size(), kept, rewrite);
    }
  }
  return std::move(rewrite).finish();
}

}  // namespace plumb::caffe
