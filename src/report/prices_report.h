#pragma once

#include <string>

#include "diagnose/check_result.h"
#include "report/terminal.h"
#include "support/json.h"

namespace plumb {

/// "none", "under 0.1%" or "12.5%".
std::string describe_share(double share);

/// What each step of a quantized model's repair gives and costs, and the layers that another
/// quantizer should exclude.
void print_prices(Terminal& out, const CheckResult& result, const RepairSummary& repair);

void add_prices(Json& json, const RepairSummary& repair);

}  // namespace plumb
