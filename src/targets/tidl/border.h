#pragma once

#include <optional>

#include "diagnose/integers/integer_under_test.h"

namespace plumb::tidl {

/// Adds a finding or a note for each fold that changes a convolution's border. If there is one, it
/// sets `of_rounding` to compare against the folded float model, and returns that verdict, which
/// measures quantization error alone.
std::optional<Verdict> explain_borders(const IntegerUnderTest& model,
                                       std::optional<Comparator>& of_rounding, CheckResult& result);

/// Sets foldPreBnConv2D to 0, if a wrong border matters.
void stop_folding(IntegerRepair& repair);

}  // namespace plumb::tidl
