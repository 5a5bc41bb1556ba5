#pragma once

#include <memory>

#include "candidates/workspace.h"
#include "diagnose/check_result.h"

namespace plumb {

/// Runs every sample on the device and on the CPU, and compares the range, the size and the
/// finiteness of each float tensor. The device reduces them itself, so only a few numbers leave it.
StatisticsGap compare_statistics(const Graph& typed, const std::shared_ptr<const Backend>& device,
                                 const Workspace& workspace);

}  // namespace plumb
