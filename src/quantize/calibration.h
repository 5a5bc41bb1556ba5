#pragma once

#include "quantize/quant_params.h"
#include "quantize/statistics.h"

namespace plumb {

/// The extent that a method gives a tensor of that many bits.
Interval choose_extent(const TensorStatistics& statistics, Calibration method, int bits,
                       const Scheme& scheme);

/// The magnitude that this share of the non-zero values does not exceed.
double magnitude_quantile(const Histogram& histogram, double share);

}  // namespace plumb
