#pragma once

#include "graph/graph.h"

namespace plumb {

/// False if the environment has PLUMB_WINOGRAD=0. False too if any node rounds to a narrow float or
/// to levels: there a difference in the last place can become a whole step, and the run would no
/// longer be the one that was checked.
bool allows_winograd(const Graph& graph);

}  // namespace plumb
