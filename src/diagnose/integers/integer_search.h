#pragma once

// How a model that plumb quantized is repaired. It starts from the tuned plan.
// 1. The remedies that cost no speed are tried in the order of `IntegerRules::remedies`, and each
//    is kept if it gains enough (remedies/integer_remedy.h).
// 2. The quantizers that remove the most error for their MACs are widened: to 8 bits if they have
//    fewer, or else to 16. If that is not enough, the worst of them stay in float32, and all do if
//    the target has no 16 bits or the format is FP8 (remedies/widening.h).
// 3. If the result falls short on all samples, or fails the further test of its accuracy, the goal
//    is raised and more are widened.
//
// Which answers change in integers is too much a matter of chance to steer by. So the search aims
// at the ratio of `Verdict::goal_db`, and the repair loop then verifies the answers.

#include <memory>

#include "diagnose/integers/integer_under_test.h"
#include "diagnose/repair.h"

namespace plumb {

/// Searches for the repair that reaches the pass mark with the fewest widened MACs: first remedies
/// that cost no speed, then 16 bits or float for as few layers as possible.
std::unique_ptr<RepairSearch> search_integer_repairs(const IntegerUnderTest& model,
                                                     const SampleIds& samples,
                                                     const RepairOptions& options);

}  // namespace plumb
