#pragma once

#include <set>
#include <string>

#include "graph/graph.h"

namespace plumb::caffe {

/// Caffe spells a batch normalization as two layers, BatchNorm and Scale. This makes each such pair
/// one node with the sources of both, and drops whatever no output needs. No merge hides a tensor
/// that is named in `kept`.
Graph merge_scales(const Graph& graph, const std::set<std::string>& kept);

}  // namespace plumb::caffe
