#pragma once

// The options for dumps made elsewhere.

#include "cli/command.h"
#include "runtimes/dumps/dump.h"

namespace plumb::cli {

/// --layer-info and --runner.
OptionGroup dump_options();
DumpOptions chosen_dumps(const Arguments& arguments);

}  // namespace plumb::cli
