#pragma once

#include <optional>

#include "diagnose/integers/integer_under_test.h"

namespace plumb::tidl {

/// Adds a finding or a note for each fold of the config that changes a convolution's border.
/// Returns the verdict on rounding alone, by `of_rounding`, if there is such a fold.
std::optional<Verdict> explain_borders(const IntegerUnderTest& model,
                                       std::optional<Comparator>& of_rounding, CheckResult& result);

/// Sets foldPreBnConv2D to 0, if a wrong border matters.
void stop_folding(IntegerRepair& repair);

}  // namespace plumb::tidl
