#pragma once

#include <span>

#include "compare/comparator.h"
#include "compare/finding.h"
#include "quantize/plan.h"

namespace plumb::tidl {

/// A flag of calibrationOption that costs nothing when the network runs.
struct FreeRemedy {
  CalibrationFlag flag;
  Cause cause;  ///< What it cures.
  std::string_view description;
};

/// In the order in which they are worth trying.
std::span<const FreeRemedy> free_remedies();

/// The scheme of the same config with that flag added. Nothing, if it would be no different.
std::optional<Scheme> with_flag(Scheme scheme, CalibrationFlag flag);

/// The node whose range, weights or bias differ most between a plan and the same with `flag`.
std::string node_most_changed(const IntegerPlan& before, const IntegerPlan& after,
                              CalibrationFlag flag);

/// TIDL's default ranges clip every tensor a little, which no single rounding shows. This is a
/// finding if ranges from the true extremes are enough to take the plan from its `score` to
/// `goal_db`.
std::optional<Finding> explain_mean_ranges(const IntegerPlan& plan, Comparator& comparator,
                                           const Score& score, double goal_db);

}  // namespace plumb::tidl
