#pragma once

// The statistics of large arrays, on all threads. An array is cut by its size alone, so no figure
// depends on the number of threads.

#include <span>

#include "kernels/statistics.h"
#include "tensor/narrow_float.h"

namespace plumb {

class ThreadPool;

ValueSummary summarize(std::span<const float> values, ThreadPool& pool);

SmallSums sum_below(std::span<const float> values, float limit, ThreadPool& pool);

struct HalfSummary {
  ValueSummary values;
  SmallSums small;

  void merge(const HalfSummary& more);
};

/// Both of the above for float16 values, with no float32 copy: weights may be most of the memory.
HalfSummary summarize(std::span<const Float16> values, float limit, ThreadPool& pool);

Comparison summarize_and_compare(std::span<const float> expected, std::span<const float> actual,
                                 ThreadPool& pool);

/// Compares, and overwrites each piece of `expected` with `actual` while both are in the cache.
ErrorSums compare_and_replace(std::span<float> expected, std::span<const float> actual,
                              ThreadPool& pool);

}  // namespace plumb
