#pragma once

// Converts the 16-bit layers of an import config to a quantization plan, and back.

#include "quantize/plan.h"

namespace plumb::tidl {

/// Gives 16 bits to the layers and tensors that the config's lists and calibration flags select.
void widen_as_configured(IntegerPlan& plan);

/// The names that TIDL takes for what has more bits than the rest of a plan.
struct WideNames {
  std::vector<std::string> features;
  std::vector<std::string> weights;
};

WideNames wide_names(const IntegerPlan& plan);

/// The names in the config's lists that match nothing.
WideNames unmatched_names(const IntegerPlan& plan);

/// Lines for an import config that has the plan's bits, scale style and 16-bit layers.
std::vector<std::string> config_lines(const IntegerPlan& plan);

/// A tensor's name, less what plumb's importers add to it.
std::string device_name(const Graph& graph, ValueId id);

}  // namespace plumb::tidl
