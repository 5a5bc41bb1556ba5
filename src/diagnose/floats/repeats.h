#pragma once

#include <vector>

#include "diagnose/floats/faults.h"

namespace plumb {

/// Makes one fault of those that tell the same story: one operator that leaves the range all along
/// a stream of large or small values, or one number that is written in many places. Each is named
/// after its earliest layer, and stands where its worst did.
std::vector<Fault> merge_repeats(const MixedModel& model, const std::vector<Fault>& faults,
                                 SampleRanges& ranges);

}  // namespace plumb
