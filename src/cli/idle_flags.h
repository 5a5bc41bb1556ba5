#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

namespace plumb::cli {

/// A note for each option that the user gave and that the others left without effect. These are not
/// refused, so that one script can give the same options at every precision.
std::vector<std::string> notes_on_idle_flags(const Command& command, const Arguments& arguments);

}  // namespace plumb::cli
