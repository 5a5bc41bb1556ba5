#pragma once

#include <memory>
#include <vector>

#include "compare/comparator.h"
#include "diagnose/check_result.h"

namespace plumb {

/// Why a device fails where its rehearsal passes, or fails by far more. Each finding is confirmed
/// by moving its nodes to the CPU, and leaving the rest on the device. Empty if the device is not
/// the cause of anything.
std::vector<Finding> blame_device(const Graph& typed, const std::shared_ptr<const Backend>& device,
                                  Comparator& comparator, const DeviceComparison& comparison);

/// Of the samples that the CPU gets right and the device does not, the one with the largest gap.
std::optional<size_t> sample_failing_on_device(const DeviceComparison& comparison);

}  // namespace plumb
