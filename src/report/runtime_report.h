#pragma once

// What was found on another runtime. Notes are left to the caller.

#include "diagnose/runtimes/fix_on.h"
#include "report/json_file.h"
#include "report/terminal.h"

namespace plumb {

void print_check(Terminal& out, const RuntimeCheck& check);
void add_to_json(Json& report, const RuntimeCheck& check, const Samples& samples);

/// `path` is where the model has been written, if a repair was found.
void print_fix(Terminal& out, const RuntimeFix& fix, const std::string& path);
void add_to_json(Json& report, const RuntimeFix& fix, const Samples& samples);

}  // namespace plumb
