#include "shapes/ancestry.h"

namespace plumb::shapes {

std::vector<NodeId> ancestors_of(const Graph& graph, NodeId id) {
  std::vector<NodeId> nodes = {id};
  std::vector<bool> is_seen(graph.nodes().size());
  for (size_t next = 0; next < nodes.size(); ++next) {
    for (const ValueId input : graph.node(nodes[next]).inputs) {
      const NodeId producer = input == kNone ? kNone : graph.producer(input);
      if (producer != kNone && !is_seen[producer]) {
        is_seen[producer] = true;
        nodes.push_back(producer);
      }
    }
  }
  return nodes;
}

std::vector<NodeId> path_between(const Graph& graph, NodeId first, NodeId last) {
  std::vector<NodeId> next_of(graph.nodes().size(), kNone);
  for (const NodeId id : ancestors_of(graph, last)) {
    for (const ValueId input : graph.node(id).inputs) {
      const NodeId producer = input == kNone ? kNone : graph.producer(input);
      if (producer != kNone && next_of[producer] == kNone) {
        next_of[producer] = id;
      }
    }
  }
  std::vector<NodeId> path;
  for (NodeId id = first; id != kNone; id = next_of[id]) {
    path.push_back(id);
  }
  return path.back() == last ? path : std::vector<NodeId>();
}

}  // namespace plumb::shapes
