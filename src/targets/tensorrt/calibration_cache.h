#pragma once

// Exports a plan's scales for a runtime that does its own quantization.

#include <string>

#include "quantize/plan.h"

namespace plumb {

/// A TensorRT calibration cache, which gives each rounded tensor the plan's scale. It goes with the
/// untouched float model, whose weights TensorRT rounds itself.
std::string tensorrt_calibration_cache(const IntegerPlan& plan);

}  // namespace plumb
