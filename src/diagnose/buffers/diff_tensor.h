#pragma once

#include "diagnose/buffers/conversions.h"
#include "diagnose/buffers/diff.h"
#include "runtimes/dumps/dump.h"

namespace plumb {

/// How `actual` differs from `expected`. Floats must agree to `pass_mark_db`, and integers exactly.
/// Oddities that do not fail it go to `notes`.
TensorDiff diff_tensor(const Tensor& expected, const DumpedTensor& actual, double pass_mark_db,
                       std::vector<std::string>& notes, const buffers::Parties& parties = {});

}  // namespace plumb
