#pragma once

#include "diagnose/traces/check_traces.h"
#include "report/json_file.h"
#include "report/terminal.h"

namespace plumb {

/// The verdict, the findings and, if layers were asked for, each dumped tensor. Notes are left to
/// the caller.
void print_traces(Terminal& out, const TraceCheck& result);

/// What `check` writes, and "traces".
void add_to_json(Json& report, const TraceCheck& result, const Samples& samples);

}  // namespace plumb
