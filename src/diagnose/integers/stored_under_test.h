#pragma once

#include <memory>

#include "diagnose/check.h"

namespace plumb {

/// A model that arrives quantized. Without a reference, it is compared with itself less the
/// rounding of its tensors.
std::shared_ptr<EngineUnderTest> stored_under_test(const Graph& model, Workspace& workspace,
                                                   const CheckOptions& options);

}  // namespace plumb
