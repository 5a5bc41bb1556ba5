#pragma once

#include "diagnose/check_result.h"
#include "report/terminal.h"
#include "support/json.h"

namespace plumb {

/// How much of a dump could be aligned with the model, and what it was held to.
void print_coverage(Terminal& out, const CheckResult& check, const DumpSummary& dump);

void print_dump_rows(Terminal& out, const DumpSummary& dump, double pass_mark_db);
void add_to_json(Json& json, const DumpSummary& dump);

}  // namespace plumb
