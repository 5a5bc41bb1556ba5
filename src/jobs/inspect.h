#pragma once

#include <string>
#include <vector>

#include "jobs/jobs.h"

namespace plumb::jobs {

/// What an inspection says of the model and data of a job that has failed because shapes do not
/// fit. Empty if that cannot be told without running the model.
std::vector<Finding> explain_shape_error(const std::string& command, const Request& request);

}  // namespace plumb::jobs
