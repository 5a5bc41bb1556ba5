#pragma once

#include "graph/graph.h"

namespace plumb {

/// Makes one node of what a format spells as several: a convolution or matrix product, the zero
/// padding before it, and the bias and batch normalization after it, fused or spelled out. A tensor
/// that something else reads is left as it is.
Graph fold_layers(const Graph& graph);

}  // namespace plumb
