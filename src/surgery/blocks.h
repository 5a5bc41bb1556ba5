#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace plumb {

/// Nodes that were written as one thing, such as a function called under a name scope.
struct Block {
  std::string name;              ///< Its scope or, without one, its last node's name.
  std::vector<NodeId> nodes;     ///< In running order.
  std::vector<ValueId> inputs;   ///< The data that it reads, in order of first use; no mere sizes.
  std::vector<ValueId> outputs;  ///< What is read outside it.
};

/// The blocks of the main graph that a pattern finds. The pattern is a glob, and is matched against
/// whole parts of node names between slashes; TensorFlow's numbering ("upsample_2") is allowed for.
/// Each scope that matches is a block. Nodes that match by their own name form a block with those
/// of them that they are connected to.
std::vector<Block> find_blocks(const Graph& graph, const std::string& pattern);

}  // namespace plumb
