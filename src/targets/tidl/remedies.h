#pragma once

#include <optional>

#include "compare/comparator.h"
#include "diagnose/remedies/integer_remedy.h"

namespace plumb::tidl {

/// Adds to calibrationOption those flags that help, all of which cost nothing when the model runs.
void add_calibration_flags(IntegerRepair& repair);

/// TIDL's default ranges average each frame's extremes, and so clip every tensor a little, which
/// testing one quantizer at a time does not show. Returns a finding if min/max ranges alone raise
/// the plan from `score` to `goal_db`.
std::optional<Finding> explain_mean_ranges(const IntegerPlan& plan, Comparator& comparator,
                                           const Score& score, double goal_db);

}  // namespace plumb::tidl
