#pragma once

#include <string>
#include <vector>

#include "jobs/jobs.h"

namespace plumb::jobs {

/// Inspects the model and data of a job that has failed with a shape error, to find the cause.
/// Empty if shape inference alone does not reproduce the failure.
std::vector<Finding> explain_shape_error(const std::string& command, const Request& request);

}  // namespace plumb::jobs
