#pragma once

#include <string>

#include "report/report.h"
#include "report/terminal.h"

namespace plumb {

void print_reduction(Terminal& out, const ReductionSummary& reduction, const std::string& runtime);
void add_to_json(Json& json, const ReductionSummary& reduction);

}  // namespace plumb
