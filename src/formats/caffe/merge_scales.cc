#include "formats/caffe/merge_scales.h"

#include "graph/match.h"
#include "graph/rewrite.h"

namespace plumb::caffe {
namespace {

constexpr size_t kScale = 1;
constexpr size_t kBias = 2;

/// Merges the Mul and Add nodes that follow a BatchNormalization into its scale and bias, as long
/// as each has a constant for every channel.
void merge_after(const Graph& graph, NodeId norm, size_t rank, const std::set<std::string>& kept,
                 Rewrite& rewrite) {
  Node merged = graph.node(norm);
  Tensor scale = graph.constant(merged.inputs[kScale]).clone();
  Tensor bias = graph.constant(merged.inputs[kBias]).clone();
  Shape per_channel(rank - 1, 1);
  per_channel.front() = scale.size();
  std::vector<NodeId> old = {norm};
  while (!kept.contains(graph.value(merged.outputs[0]).name)) {
    const NodeMatch step =
        NodeMatch::sole_consumer(graph, merged.outputs[0]).is_any({"Mul", "Add"});
    if (step.input(0) != merged.outputs[0] || step.constant(1).shape() != per_channel) {
      break;
    }
    const auto operand = step.constant(1).values<float>();
    for (size_t c = 0; c < operand.size(); ++c) {
      if (step->op->is("Mul")) {
        scale.mutable_values<float>()[c] *= operand[c];
        bias.mutable_values<float>()[c] *= operand[c];
      } else {
        bias.mutable_values<float>()[c] += operand[c];
      }
    }
    merged.outputs = step->outputs;
    old.push_back(step.id());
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
