#pragma once

#include "report/json_file.h"
#include "report/terminal.h"
#include "surgery/replace.h"

namespace plumb {

/// The blocks that were replaced or, if there are findings, those. Notes are left to the caller.
void print_surgery(Terminal& out, const ReplaceResult& result);
void add_to_json(Json& report, const ReplaceResult& result);

}  // namespace plumb
