#pragma once

#include <optional>

#include "diagnose/finding.h"
#include "diagnose/subject.h"
#include "diagnose/verdict/judge.h"

namespace plumb {

/// For a float32 model that failed with the kernels that ship: the finding, if it passes without
/// Winograd's method.
std::optional<Finding> explain_winograd(const Subject& subject, Judge& judge, Score failure,
                                        double pass_mark_db);

}  // namespace plumb
