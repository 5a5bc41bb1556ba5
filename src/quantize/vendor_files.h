#pragma once

// A plan in the words of runtimes that quantize for themselves.

#include <string>

#include "quantize/plan.h"

namespace plumb {

/// A TensorRT calibration cache, which gives each rounded tensor the plan's scale.
std::string tensorrt_calibration_cache(const IntegerPlan& plan);

/// Lines for a TIDL import config: the bits, the scale style and the lists of 16-bit layers.
std::vector<std::string> tidl_config_lines(const IntegerPlan& plan);

}  // namespace plumb
