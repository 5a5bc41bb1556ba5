#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/thread_pool.h"

namespace plumb {

constexpr int64_t divide_up(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr int64_t round_up(int64_t value, int64_t step) {
  return divide_up(value, step) * step;
}

/// Calls `work(begin, end)` on runs that cover `count` items, each of about `elements_per_item`.
/// A loop too small to repay waking another thread is not split.
template <typename Work>
void parallel_runs(ThreadPool& pool, int64_t count, int64_t elements_per_item, const Work& work) {
  constexpr int64_t kElementsPerRun = 8192;
  constexpr int64_t kRunsPerThread = 8;
  const int64_t items_per_run = divide_up(kElementsPerRun, std::max<int64_t>(elements_per_item, 1));
  const int64_t most_runs = pool.threads() == 1 ? 1 : kRunsPerThread * pool.threads();
  const int64_t runs = std::min(divide_up(count, items_per_run), most_runs);
  pool.parallel_for(runs, [&](int64_t run, int /*thread*/) {
    work(count * run / runs, count * (run + 1) / runs);
  });
}

}  // namespace plumb
