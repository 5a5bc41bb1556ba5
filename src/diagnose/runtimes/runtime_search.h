#pragma once

#include <memory>

#include "diagnose/runtimes/runtime_under_test.h"

namespace plumb {

/// Rewrites the nodes that a runtime gets wrong, one fault at a time. A rewrite is proposed only if
/// plumb finds it equivalent on every sample.
std::unique_ptr<RepairSearch> search_workarounds(RuntimeUnderTest& model);

}  // namespace plumb
