#pragma once

#include "report/report.h"
#include "report/terminal.h"

namespace plumb {

void print(Terminal& out, const AccuracySummary& accuracy);
void add_to_json(Json& json, const AccuracySummary& accuracy);

}  // namespace plumb
