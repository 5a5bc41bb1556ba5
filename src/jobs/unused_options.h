#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "jobs/request.h"

namespace plumb::jobs {

/// A note for each option that the others left without effect. These are not refused, so that one
/// script can give the same options at every precision.
std::vector<std::string> notes_on_unused_options(std::string_view command, const Request& given,
                                                 const Request& request);

}  // namespace plumb::jobs
