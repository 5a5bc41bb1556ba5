#include "graph/data_flow.h"

namespace plumb {

std::vector<bool> depends_on_data(const Graph& graph) {
  std::vector<bool> is_data(graph.values().size());
  for (const ValueId input : graph.inputs()) {
    is_data[input] = true;
  }
  for (const Node& node : graph.nodes()) {
    const bool reads_data = node.op->traits().role != Role::ReadsShape &&
                            std::any_of(node.inputs.begin(), node.inputs.end(),
                                        [&](ValueId id) { return id != kNone && is_data[id]; });
    for (const ValueId output : node.outputs) {
      is_data[output] = reads_data;
    }
  }
  return is_data;
}

}  // namespace plumb
