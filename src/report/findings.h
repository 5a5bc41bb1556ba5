#pragma once

#include <vector>

#include "diagnose/finding.h"
#include "report/json_file.h"
#include "report/terminal.h"

namespace plumb {

/// Prints the first few in full and the rest a line each, every one after an empty line. A command
/// that they share is printed once, at the end.
void print_findings(Terminal& out, const std::vector<Finding>& findings);

Json to_json(const std::vector<Finding>& findings);

}  // namespace plumb
