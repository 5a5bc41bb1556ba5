#pragma once

#include "graph/graph.h"

namespace plumb {

/// Computes the nodes whose inputs are all constant, in their own types. It leaves those that
/// would make a tensor much larger than their inputs, those that fail, and the quantization
/// of weights, which says how they are stored.
Graph fold_constants(const Graph& graph);

/// Merges each float32 BatchNormalization into the Conv, ConvTranspose or Gemm that feeds only it.
/// The result keeps the first node's name and the sources of both.
Graph fold_batch_norms(const Graph& graph);

/// Both of the above, in bodies too, and without the nodes on which no output depends. There is
/// deliberately no other algebra: it would change which faults a narrow format meets.
Graph simplify(const Graph& graph);

}  // namespace plumb
