#pragma once

#include <string>
#include <vector>

#include "compare/finding.h"
#include "compare/outcome.h"
#include "report/terminal.h"
#include "support/json.h"

namespace plumb {

/// What has been printed of a report while it was being made, and is not to be printed again.
struct Printed {
  bool verdict = false;
  std::string before;   ///< For a repair, the gist of the verdict before it.
  size_t findings = 0;  ///< The first so many.
};

/// Prints the first few in full and the rest a line each, every one after an empty line. The first
/// `printed` are passed over.
void print_findings(Terminal& out, const std::vector<Finding>& findings, size_t printed = 0);

/// For a list that may yet grow: prints those after the first `printed` that are sure to be given
/// in full, and returns how many have been printed by then.
size_t print_early_findings(Terminal& out, const std::vector<Finding>& findings, size_t printed);

/// The remedy of a lone finding that has no command, or else nothing. It is the report's next step.
std::string sole_remedy(const std::vector<Finding>& findings);

/// The findings as a report prints them before its next step, so without their `sole_remedy`.
std::vector<Finding> before_next_step(std::vector<Finding> findings);

Json to_json(const std::vector<Finding>& findings);

/// "PASS", "FAIL" or "INCONCLUSIVE", in its colour.
Text headline_word(Outcome outcome);

/// Prints each after an empty line. If the outcome is a failure, they are printed as notes. A
/// remedy that is the report's `next_step` is left for its end.
void print_doubts(Terminal& out, const std::vector<Doubt>& doubts, Outcome outcome,
                  const std::string& next_step);

/// Sets "verdict" and "doubts".
void add_outcome(Json& report, Outcome outcome, const std::vector<Doubt>& doubts);

}  // namespace plumb
