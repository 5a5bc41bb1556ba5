#pragma once

#include "diagnose/fix.h"
#include "report/json_file.h"
#include "report/terminal.h"

namespace plumb {

/// What was changed and what it gained, or why nothing could be. Notes are left to the caller.
/// `path` is empty if no file was written.
void print_fix(Terminal& out, const FixResult& result, const std::string& path);
void add_to_json(Json& report, const FixResult& result, const Samples& samples);

}  // namespace plumb
