#pragma once

#include <vector>

#include "report/findings.h"
#include "report/report.h"
#include "report/terminal.h"

namespace plumb {

/// The verdict, the findings and, if they were measured, the layers.
void print_check(Terminal& out, const CheckResult& result, const Printed& printed);

/// What is new in the result of a check that is still under way.
void print_check_so_far(Terminal& out, const CheckResult& result, Printed& printed);

/// The layers that got more than 4 bits or, with `lists_steps`, what tuning kept and undid.
void print_tuning(Terminal& out, const QuantizerSummary& quantizer, bool lists_steps);

void add_to_json(Json& json, const CheckResult& result);
void add_to_json(Json& json, const QuantizerSummary& quantizer);

}  // namespace plumb
