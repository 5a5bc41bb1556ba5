#pragma once

#include <memory>

#include "diagnose/devices/device_under_test.h"
#include "diagnose/repair.h"

namespace plumb {

/// Proposes what the rehearsal's search does, each to be verified on the device. Where that still
/// fails by a fault of its own, the blamed nodes are tried in float32.
std::unique_ptr<RepairSearch> search_device_repairs(DeviceUnderTest& model,
                                                    const SampleIds& samples,
                                                    const RepairOptions& options);

}  // namespace plumb
