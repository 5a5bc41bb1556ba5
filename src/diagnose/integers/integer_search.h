#pragma once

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
