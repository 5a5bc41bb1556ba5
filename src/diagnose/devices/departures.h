#pragma once

#include <memory>
#include <optional>

#include "candidates/workspace.h"
#include "diagnose/check_result.h"

namespace plumb {

/// Observes the device on one sample, and computes each node again on the CPU from the device's own
/// inputs. Nothing, if the model cannot run on that sample.
std::optional<NodeComparison> find_departures(const Graph& typed,
                                              const std::shared_ptr<const Backend>& device,
                                              Workspace& workspace, const Sample& sample);

}  // namespace plumb
