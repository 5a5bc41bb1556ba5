#pragma once

// What a job says of where its model ran. Each does nothing unless the request names a device.

#include <functional>
#include <vector>

#include "jobs/testbed.h"

namespace plumb::jobs {

/// `profile` times one run or, in a generation, one token.
void report_placement(Job& job, const std::function<std::vector<StepProfile>()>& profile);

/// Profiles a typed graph on the workspace's first sample, or on the first of the prompts.
void report_placement(Job& job, const Graph& typed, Workspace& workspace,
                      const Continuations* prompts = nullptr);

/// The same for a model that has been checked. The check is in doubt if nothing ran on the device.
void report_placement(Job& job, const ModelUnderTest& model, Testbed& testbed, CheckResult& result);

}  // namespace plumb::jobs
