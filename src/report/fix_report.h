#pragma once

#include <string>

#include "diagnose/check_result.h"
#include "report/terminal.h"
#include "support/json.h"

namespace plumb {

/// What was changed and what it gained, or why nothing could be. `path` is empty if no file was
/// written.
void print_repair(Terminal& out, const CheckResult& result, const RepairSummary& repair,
                  const std::string& path);

void add_repair(Json& json, const CheckResult& result, const RepairSummary& repair);

}  // namespace plumb
