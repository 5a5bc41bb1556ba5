#pragma once

#include "quantize/quant_params.h"
#include "quantize/statistics.h"

namespace plumb {

/// The extent that a method gives a tensor of that many bits.
Interval choose_extent(const TensorStatistics& statistics, Calibration method, int bits,
                       const Scheme& scheme);

/// The magnitude that this share of the non-zero values does not exceed.
double magnitude_quantile(const Histogram& histogram, double share);

/// The squared error that rounding and clipping to `params` would add, over the signal's power.
double relative_error(const Histogram& histogram, const QuantParams& params);

}  // namespace plumb
