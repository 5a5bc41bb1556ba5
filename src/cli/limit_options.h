#pragma once

#include "cli/command.h"
#include "support/limits.h"

namespace plumb::cli {

/// Every command has these.
OptionGroup limit_options();
Limits chosen_limits(const Arguments& arguments);

}  // namespace plumb::cli
