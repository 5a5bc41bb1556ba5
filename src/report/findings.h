#pragma once

#include <vector>

#include "compare/finding.h"
#include "compare/outcome.h"
#include "report/terminal.h"
#include "support/json.h"

namespace plumb {

/// Prints the first few in full and the rest a line each, every one after an empty line. A command
/// that they share is printed once, at the end.
void print_findings(Terminal& out, const std::vector<Finding>& findings);

Json to_json(const std::vector<Finding>& findings);

/// "PASS", "FAIL" or "INCONCLUSIVE", in its colour.
Text headline_word(Outcome outcome);

/// Prints each after an empty line. If the outcome is a failure, they are printed as notes.
void print_doubts(Terminal& out, const std::vector<Doubt>& doubts, Outcome outcome);

/// Sets "verdict" and "doubts".
void add_outcome(Json& report, Outcome outcome, const std::vector<Doubt>& doubts);

}  // namespace plumb
