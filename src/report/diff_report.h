#pragma once

#include "buffers/diff.h"
#include "report/terminal.h"
#include "support/json.h"

namespace plumb {

/// The verdict in one sentence.
std::string summarize(const DiffResult& result);

/// The verdict and the findings, and with `all_tensors` a row for each. Notes are left to the
/// caller.
void print_diff(Terminal& out, const DiffResult& result, bool all_tensors);
void add_to_json(Json& report, const DiffResult& result);

}  // namespace plumb
