#pragma once

#include "diagnose/check_result.h"
#include "report/terminal.h"
#include "support/json.h"

namespace plumb {

/// The verdict on a dump, with how much of it could be aligned with the model.
void print_dump_verdict(Terminal& out, const CheckResult& check, const DumpSummary& dump);

void print_dump_rows(Terminal& out, const DumpSummary& dump, double pass_mark_db);
void add_to_json(Json& json, const DumpSummary& dump);

}  // namespace plumb
