#pragma once

#include <vector>

#include "graph/graph.h"

namespace plumb {

/// For each value, whether it depends on the elements of an input, and not just on shapes and
/// constants.
std::vector<bool> depends_on_data(const Graph& graph);

}  // namespace plumb
