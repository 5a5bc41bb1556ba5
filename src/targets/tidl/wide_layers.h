#pragma once

// The layers that an import config gives 16 bits, from the config to a plan and back.

#include "quantize/plan.h"

namespace plumb::tidl {

/// Widens what the config's lists and calibration flags name.
void widen_as_configured(IntegerPlan& plan);

/// The names in the config's lists that match nothing.
std::vector<std::string> unmatched_names(const IntegerPlan& plan);

/// Lines for an import config that has the plan's bits, scale style and 16-bit layers.
std::vector<std::string> config_lines(const IntegerPlan& plan);

/// A tensor's name, less what plumb's importers add to it.
std::string device_name(const Graph& graph, ValueId id);

}  // namespace plumb::tidl
