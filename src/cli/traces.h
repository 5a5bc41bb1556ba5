#pragma once

// The options for dumps made elsewhere.

#include "candidates/dumps/dump.h"
#include "cli/command.h"

namespace plumb::cli {

/// --layer-info and --runner.
OptionGroup dump_options();
DumpOptions chosen_dumps(const Arguments& arguments);

/// --traces, and those of `dump_options`.
OptionGroup traces_options();

/// Whether any of them was given.
bool has_traces_options(const Arguments& arguments);

/// All of `check --traces`.
ExitStatus check_chosen_traces(const Invocation& invocation);

}  // namespace plumb::cli
