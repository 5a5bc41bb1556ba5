#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "jobs/request.h"

namespace plumb::jobs {

/// Fails, before any work is done, on a number out of range or on options that do not go together.
/// `given` is the request as the user made it, and `request` has a project's defaults too.
void validate(std::string_view command, const Request& given, const Request& request);

/// A note for each option that the others left without effect. These are not refused, so that one
/// script can give the same options at every precision.
std::vector<std::string> notes_on_unused_options(std::string_view command, const Request& given,
                                                 const Request& request);

}  // namespace plumb::jobs
