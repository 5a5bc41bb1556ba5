#include "align/model_span.h"

#include <set>

#include "graph/data_flow.h"
#include "precision/quantized.h"

namespace plumb {
namespace {

bool rounds_values(const Op& op) {
  return op.traits().quantizes || reads_quantized(op);
}

}  // namespace

bool has_weights(const Node& node) {
  return is_layer(node) || (reads_quantized(*node.op) && !node.op->traits().dequantizes);
}

ModelSpan span_until(const Graph& graph, const std::vector<bool>& is_data, ValueId end,
                     const std::function<bool(ValueId)>& stops) {
  ModelSpan span{.end = end};
  std::set<NodeId> nodes;
  std::set<ValueId> seen;
  for (ValueIds pending = {end}; !pending.empty();) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (id == kNone || !seen.insert(id).second) {
      continue;
    }
    if (id != end && stops(id)) {
      span.inputs.push_back(id);
    } else if (graph.producer(id) != kNone) {
      const Node& node = graph.node(graph.producer(id));
      span.rounds = span.rounds || rounds_values(*node.op);
      if ((is_data[id] || id == end) && nodes.insert(graph.producer(id)).second) {
        span.layer_count += has_weights(node) ? 1 : 0;
      }
      // Sizes are read from tensors far back, which are no part of this computation.
      if (node.op->traits().role != Role::ReadsShape) {
        pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
      }
    }
  }
  span.nodes = {nodes.begin(), nodes.end()};
  return span;
}

}  // namespace plumb
