#pragma once

#include <string>
#include <vector>

#include "report/report.h"
#include "report/terminal.h"

namespace plumb {

/// The one thing to do after reading a report.
struct NextStep {
  std::string text;         ///< Empty if nothing is left to do.
  bool is_command = false;  ///< It can be pasted into a shell. Otherwise it is a sentence.
};

NextStep next_step(const Report& report);

/// Prints what explains a shape error, which has no report, and the step that follows from it.
void print_shape_findings(Terminal& out, const std::vector<Finding>& findings);

/// Prints the line that ends a report, if it has one.
void print_next_step(Terminal& out, const Report& report);

}  // namespace plumb
