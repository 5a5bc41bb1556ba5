#pragma once

#include "diagnose/integers/fix.h"
#include "report/json_file.h"
#include "report/terminal.h"

namespace plumb {

/// One line on what tuning kept and undid. Nothing, if it tried nothing.
void print_tuning(Terminal& out, const std::vector<TuningStep>& steps);
Json to_json(const std::vector<TuningStep>& steps);

/// As `print_check`, with the ranking of the roundings: its top, or all with the table of layers.
void print_check(Terminal& out, const IntegerCheck& check);
void add_to_json(Json& report, const IntegerCheck& check, const Samples& samples);

void print_fix(Terminal& out, const IntegerFix& result, const std::string& path);
void add_to_json(Json& report, const IntegerFix& result, const Samples& samples);

}  // namespace plumb
