#pragma once

// A check as JUnit XML, which CI servers display. It is redacted as the JSON is.

#include <string>
#include <string_view>

#include "report/report.h"
#include "report/wording.h"

namespace plumb {

/// One suite, with a case for the verdict and one for each output. A check that is inconclusive or
/// cut short is a failure, since servers count a skipped case as green.
std::string to_junit(const Report& report, Audience audience);

/// A suite whose one case is an error, for a check that could not be done.
std::string error_junit(const Redactor& redactor, const std::string& message);

/// Whether a file with this text is a JUnit report, of plumb or of another tool.
bool is_junit(std::string_view text);

}  // namespace plumb
