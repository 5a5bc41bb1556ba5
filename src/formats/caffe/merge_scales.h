#pragma once

#include "graph/graph.h"

namespace plumb::caffe {

/// Caffe spells a batch normalization as two layers, BatchNorm and Scale. This makes each such pair
/// one node with the sources of both, and drops whatever no output needs.
Graph merge_scales(const Graph& graph);

}  // namespace plumb::caffe
