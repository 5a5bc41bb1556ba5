#pragma once

#include <vector>

#include "diagnose/floats/faults.h"

namespace plumb {

/// Merges faults that repeat one problem: the same operator type going out of range along a chain
/// of large or small tensors, or the same scalar constant in many places. A merged fault is named
/// after its earliest layer, and takes the rank of its worst member.
std::vector<Fault> merge_repeats(const MixedModel& model, const std::vector<Fault>& faults,
                                 SampleRanges& ranges);

}  // namespace plumb
