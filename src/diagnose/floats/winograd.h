#pragma once

#include <optional>

#include "compare/comparator.h"
#include "compare/finding.h"
#include "precision/mixed_model.h"

namespace plumb {

/// For a float32 model that failed with the kernels that ship: the finding, if it passes without
/// Winograd's method.
std::optional<Finding> explain_winograd(const MixedModel& model, Comparator& comparator,
                                        Score failure, double pass_mark_db);

}  // namespace plumb
