#pragma once

#include "graph/graph.h"

namespace plumb {

/// False if the environment has PLUMB_WINOGRAD=0, or if any node rounds to a narrow float or
/// quantizes. There, Winograd's difference in the last bit can flip a rounding, and results would
/// no longer match those that were checked. Without the method, a run has the bits of a check's
/// reference, and its weights take less memory.
bool allows_winograd(const Graph& graph);

}  // namespace plumb
