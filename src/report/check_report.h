#pragma once

#include <vector>

#include "report/report.h"
#include "report/terminal.h"

namespace plumb {

/// The verdict, the findings and, if they were measured, the layers.
void print_check(Terminal& out, const CheckResult& result);

/// One line on what tuning kept and undid. Nothing, if it tried nothing.
void print_tuning(Terminal& out, const std::vector<TuningStep>& steps);

void add_to_json(Json& json, const CheckResult& result);
void add_to_json(Json& json, const QuantizerSummary& quantizer);

}  // namespace plumb
