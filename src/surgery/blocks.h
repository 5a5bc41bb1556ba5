#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace plumb {

/// Nodes that form one unit in the source code, such as a function called under a name scope.
struct Block {
  std::string name;           ///< Its scope or, without one, its last node's name.
  std::vector<NodeId> nodes;  ///< In running order.
  /// In order of first use, without constants or computed shapes.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;  ///< What is read outside it.
};

/// The blocks of the main graph that match a glob. It is matched against whole slash-separated
/// parts of node names, with or without TensorFlow's numbering ("upsample_2"). Each matching scope
/// is a block, and so is each connected group of nodes that match by their own names.
std::vector<Block> find_blocks(const Graph& graph, const std::string& pattern);

}  // namespace plumb
