#pragma once

#include <vector>

#include "graph/graph.h"

namespace plumb::shapes {

/// `id` and the nodes on which it depends, nearest first.
std::vector<NodeId> ancestors_of(const Graph& graph, NodeId id);

/// The shortest chain of nodes from `first` to `last`, with both. Empty if there is none.
std::vector<NodeId> path_between(const Graph& graph, NodeId first, NodeId last);

}  // namespace plumb::shapes
