#pragma once

// An internal operator that measures a tensor where it lies, so that only a few numbers leave a
// device.

#include <string_view>

#include "kernels/statistics.h"
#include "tensor/tensor.h"

namespace plumb {

/// From a float tensor to float32 rows, each of which describes up to kSummarizedAtOnce elements.
/// Which elements share a row is left open, so only `merged_summary` of the result is defined.
inline constexpr std::string_view kSummarize = "Summarize";

/// Few enough for float32 to count them exactly.
inline constexpr int64_t kSummarizedAtOnce = 16384;

ValueSummary merged_summary(const Tensor& rows);

}  // namespace plumb
