#pragma once

// How a runtime's faults are worked around, once those of the precision itself are repaired. The
// changes of workarounds.h are tried on the nodes of one finding, and on no others. If a rewrite
// does not help by itself, what the runtime gets wrong in the new nodes is located, and the changes
// are tried again on that. So a Pad that the runtime merges back into its pool gets a barrier too.
// Making a tensor an output is the last resort, since it changes the model's bindings. There is no
// way around a rounding that the runtime drops.

#include <memory>

#include "diagnose/runtimes/runtime_under_test.h"

namespace plumb {

/// Rewrites the nodes that a runtime gets wrong, one fault at a time. A rewrite is proposed only if
/// plumb finds it equivalent on every sample.
std::unique_ptr<RepairSearch> search_workarounds(RuntimeUnderTest& model);

}  // namespace plumb
