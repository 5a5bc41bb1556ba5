#pragma once

#include "graph/graph.h"

namespace plumb {

/// The graph with each QLinearConv, QLinearMatMul and the like written out as its float operator
/// between DequantizeLinear and QuantizeLinear nodes, whose rounding can then be switched off. The
/// float operator keeps the node's name.
Graph with_pairs_written_out(const Graph& graph);

}  // namespace plumb
