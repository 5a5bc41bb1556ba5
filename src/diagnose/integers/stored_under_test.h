#pragma once

#include <memory>

#include "diagnose/check.h"

namespace plumb {

/// A model that is already quantized. Without a reference, it is compared with its own graph with
/// the rounding of activations disabled.
std::shared_ptr<EngineUnderTest> stored_under_test(const Graph& model, Workspace& workspace,
                                                   const CheckOptions& options);

}  // namespace plumb
