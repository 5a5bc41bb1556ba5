#pragma once

#include <string>
#include <vector>

#include "diagnose/floats/faults.h"

namespace plumb {

/// Writes a finding for each confirmed cause: the measured values, how the error propagates to the
/// outputs, and the experiment that confirmed it.
std::vector<Finding> explain_faults(const MixedModel& model, Comparator& comparator,
                                    const WideSet& wide, const std::vector<Fault>& faults,
                                    SampleRanges& ranges);

/// `name` without the scopes that it shares with `beside`, which the reader has just seen:
/// ".../norm/Sqrt" beside "/encoder/block.1/Add".
std::string shortened(const std::string& name, const std::string& beside);
std::vector<std::string> shortened(std::vector<std::string> names, const std::string& beside);

/// "Exp_23 to Div_39", or the names themselves if there are few, shortened.
std::string describe_layers(const MixedModel& model, const LayerSet& layers,
                            const std::string& beside);

/// The name that the user knows: for one of several nodes of an imported layer, the layer's.
const std::string& source_name(const Node& node);

/// "Exp, 1x196x32".
std::string describe_result(const MixedModel& model, size_t layer, const RangeStatistics& ranges);

}  // namespace plumb
