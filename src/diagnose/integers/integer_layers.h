#pragma once

#include <vector>

#include "compare/layers.h"

namespace plumb {

/// Compares the nodes that both graphs have. Q/DQ groups run node by node, without integer kernels,
/// so that every node has a result. `backend` runs the first graph.
std::vector<LayerRow> compare_layers(const Graph& integer, const Graph& real, Workspace& workspace,
                                     std::shared_ptr<const Backend> backend = cpu_backend());

}  // namespace plumb
