#pragma once

#include "report/terminal.h"
#include "support/json.h"
#include "surgery/replace.h"

namespace plumb {

/// The blocks that were replaced or, if there are findings, those. Notes are left to the caller.
void print(Terminal& out, const ReplaceResult& result);
void add_to_json(Json& report, const ReplaceResult& result);

}  // namespace plumb
