#pragma once

#include "report/report.h"
#include "report/terminal.h"

namespace plumb {

void print(Terminal& out, const Timing& timing);
void add_to_json(Json& json, const Timing& timing);

}  // namespace plumb
