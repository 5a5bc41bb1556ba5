#pragma once

#include <memory>

#include "diagnose/check.h"

namespace plumb {

/// A model that is already quantized. Without a reference, it is compared with its own graph with
/// the rounding of activations disabled. Its weights and its clipping are then unchecked, as are
/// dynamic quantization, MatMulNBits and a pair with other nodes inside it, none of which can be
/// switched off. Outliers are looked for in the judged samples, so a range that other data has set
/// shows as a fault of calibration.
std::shared_ptr<EngineUnderTest> stored_under_test(const Graph& model, Workspace& workspace,
                                                   const CheckOptions& options);

}  // namespace plumb
