#pragma once

#include <memory>

#include "diagnose/integers/integer_under_test.h"
#include "diagnose/repair.h"

namespace plumb {

/// Reaches the pass mark at the least cost in MACs that it finds: by the model's free remedies, and
/// then with 16 bits or float for the fewest layers.
std::unique_ptr<RepairSearch> search_integer_repairs(const IntegerUnderTest& model,
                                                     const SampleIds& samples,
                                                     const RepairOptions& options);

}  // namespace plumb
