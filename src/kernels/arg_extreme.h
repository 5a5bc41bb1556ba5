#pragma once

#include <cstdint>

#include "kernels/along_axis.h"

namespace plumb {

/// ArgMax and ArgMin along the middle axis, which is shorter than 2^31. For both, a NaN wins.
struct ExtremeFinder {
  AxisSizes sizes;
  bool seeks_largest = true;
  bool prefers_last = false;

  void run(const float* input, int64_t* places, ThreadPool& pool) const;
};

}  // namespace plumb
