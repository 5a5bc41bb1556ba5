#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "report/findings.h"
#include "report/report.h"
#include "report/terminal.h"

namespace plumb {

/// Raised when a key is removed or changes its meaning; adding a key does not raise it.
inline constexpr int kJsonSchemaVersion = 1;

/// Such as "0.1.0".
const char* release();

/// Prints what is new in the report of a job that is still under way.
void print_so_far(Terminal& out, const Report& report, Printed& printed);

/// Prints a finished report, but for what `print_so_far` has, and for its next step.
void print(Terminal& out, const Report& report, const Printed& printed = {});
std::string to_text(const Report& report, Audience audience);

/// JSON and HTML reports get shared, so a runtime's command and options are redacted.
Json to_json(const Report& report, Audience audience);
std::string to_html(const Report& report, Audience audience);

/// The JSON of a job that could not be done. `findings` say why shapes did not fit, if they did
/// not.
Json error_json(const Report& report, std::string_view kind, const std::string& message,
                const std::vector<Finding>& findings);

}  // namespace plumb
