#pragma once

#include <vector>

#include "compare/layers.h"

namespace plumb {

/// The rows of the nodes that both graphs have. Integer layers are run literally, so that each of
/// their nodes has a result.
std::vector<LayerRow> compare_layers(const Graph& integer, const Graph& real, Workspace& workspace);

}  // namespace plumb
