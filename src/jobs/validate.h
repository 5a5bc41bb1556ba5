#pragma once

#include <string_view>

#include "jobs/request.h"

namespace plumb::jobs {

/// Fails, before any work is done, on a number out of range or on options that do not go together.
/// `given` is the request as the user made it, and `request` has a project's defaults too.
void validate(std::string_view command, const Request& given, const Request& request);

}  // namespace plumb::jobs
