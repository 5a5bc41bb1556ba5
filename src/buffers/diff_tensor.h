#pragma once

#include "buffers/conversions.h"
#include "buffers/diff.h"
#include "candidates/dumps/dump.h"

namespace plumb {

/// How `actual` differs from `expected`. Floats must reach an SQNR of `pass_mark_db`, and integers
/// must be equal. Differences that do not fail the comparison are added to `notes`.
TensorDiff diff_tensor(const Tensor& expected, const DumpedTensor& actual, double pass_mark_db,
                       std::vector<std::string>& notes, const buffers::Parties& parties = {});

}  // namespace plumb
