#pragma once

// Figures of values that are all at hand, and so need no streaming.

#include <span>

#include "measure/discrepancy.h"
#include "measure/range.h"
#include "tensor/tensor.h"

namespace plumb {

/// The range of a tensor of any type, as float32 holds it. Empty for an absent one.
Range range_of(const Tensor& tensor);

/// As `Discrepancy::sqnr_db`. The two have the same length.
double db_between(std::span<const float> expected, std::span<const float> actual);

}  // namespace plumb
