#pragma once

#include "report/report.h"
#include "report/terminal.h"

namespace plumb {

void print(Terminal& out, const RunSummary& run);
void add_to_json(Json& json, const RunSummary& run);

}  // namespace plumb
