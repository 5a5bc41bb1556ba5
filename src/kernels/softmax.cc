// No pass looks for NaN. One that the maximum misses still reaches the sum, and so the whole row.

#include "kernels/softmax.h"

#include <algorithm>

#include "kernels/highway_config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/softmax.cc"
#include <hwy/foreach_target.h>

#include "kernels/extremes-inl.h"
#include "kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

constexpr int64_t kMostRowsAtOnce = 32;

// These three take a row of at least one vector. Its last vector overlaps the one before, and is
// read before anything is written, so no load or store needs a mask.

HWY_INLINE float largest_of(const float* row, int64_t length) {
  Vec even = load(row + length - kLanes);
  Vec odd = load(row + std::max<int64_t>(length - 2 * kLanes, 0));
  for (int64_t i = 0; i + 2 * kLanes <= length; i += 2 * kLanes) {
    even = hn::Max(even, load(row + i));
    odd = hn::Max(odd, load(row + i + kLanes));
  }
  return greatest_lane(hn::Max(even, odd));
}

/// Returns the sum of what it writes.
HWY_INLINE float exponentiate(const float* row, float* output, int64_t length, Vec largest) {
  constexpr int64_t kChain = 128 * kLanes;  // summed apart, which keeps a long row's error small
  const int64_t last = length - kLanes;
  const int64_t overlap = (kLanes - length % kLanes) % kLanes;
  const Vec end = exp_of_nonpositive(hn::Sub(load(row + last), largest));
  Vec total = hn::IfThenZeroElse(first_lanes(overlap), end);
  for (int64_t i = 0; i < last;) {
    Vec sum = splat(0);
    for (const int64_t stop = std::min(i + kChain, last); i < stop; i += kLanes) {
      const Vec value = exp_of_nonpositive(hn::Sub(load(row + i), largest));
      store(value, output + i);
      sum = hn::Add(sum, value);
    }
    total = hn::Add(total, sum);
  }
  store(end, output + last);
  return sum_of_lanes(total);
}

HWY_INLINE void scale(float* row, int64_t length, Vec factor) {
  const int64_t last = length - kLanes;
  const Vec end = load(row + last);
  for (int64_t i = 0; i < last; i += kLanes) {
    store(hn::Mul(load(row + i), factor), row + i);
  }
  store(hn::Mul(end, factor), row + last);
}

/// Each pass covers all the rows, so that none waits for its own maximum or sum.
void softmax_along(const RowBlock& block, const float* input, float* output) {
  const auto [rows, length, stride] = block;
  float numbers[kMostRowsAtOnce];
  for (int64_t row = 0; row < rows; ++row) {
    numbers[row] = largest_of(input + row * stride, length);
  }
  for (int64_t row = 0; row < rows; ++row) {
    numbers[row] =
        1 / exponentiate(input + row * stride, output + row * stride, length, splat(numbers[row]));
  }
  for (int64_t row = 0; row < rows; ++row) {
    scale(output + row * stride, length, splat(numbers[row]));
  }
}

/// The output first holds the exponentials, of which only the sum is wanted.
void log_softmax_along(const RowBlock& block, const float* input, float* output) {
  const auto [rows, length, stride] = block;
  float largest[kMostRowsAtOnce];
  float logs[kMostRowsAtOnce];
  std::fill_n(logs, kMostRowsAtOnce, 1.0F);
  for (int64_t row = 0; row < rows; ++row) {
    largest[row] = largest_of(input + row * stride, length);
  }
  for (int64_t row = 0; row < rows; ++row) {
    logs[row] =
        exponentiate(input + row * stride, output + row * stride, length, splat(largest[row]));
  }
  for (int64_t row = 0; row < rows; row += kLanes) {
    store(log_of(load(logs + row)), logs + row);
  }
  for (int64_t row = 0; row < rows; ++row, input += stride, output += stride) {
    for (int64_t next = 0; next < length; next += kLanes) {
      const int64_t i = std::min(next, length - kLanes);
      store(hn::Sub(hn::Sub(load(input + i), splat(largest[row])), splat(logs[row])), output + i);
    }
  }
}

/// Rows shorter than a vector, such as a detector's two classes, take a lane each.
template <bool kTakesLog>
void softmax_across(const RowBlock& block, const float* input, float* output) {
  const auto [rows, length, stride] = block;
  float columns[kLanes][kMostRowsAtOnce];
  for (int64_t i = 0; i < length; ++i) {
    for (int64_t row = 0; row < rows; ++row) {
      columns[i][row] = input[row * stride + i];
    }
    std::fill(columns[i] + rows, columns[i] + kMostRowsAtOnce, 0.0F);
  }
  for (int64_t row = 0; row < rows; row += kLanes) {
    Vec largest = load(&columns[0][row]);
    for (int64_t i = 1; i < length; ++i) {
      largest = hn::Max(largest, load(&columns[i][row]));
    }
    Vec sum = splat(0);
    for (int64_t i = 0; i < length; ++i) {
      const Vec shifted = hn::Sub(load(&columns[i][row]), largest);
      const Vec value = exp_of_nonpositive(shifted);
      store(kTakesLog ? shifted : value, &columns[i][row]);
      sum = hn::Add(sum, value);
    }
    const Vec total = kTakesLog ? log_of(sum) : sum;
    for (int64_t i = 0; i < length; ++i) {
      const Vec value = load(&columns[i][row]);
      store(kTakesLog ? hn::Sub(value, total) : hn::Div(value, total), &columns[i][row]);
    }
  }
  for (int64_t i = 0; i < length; ++i) {
    for (int64_t row = 0; row < rows; ++row) {
      output[row * stride + i] = columns[i][row];
    }
  }
}

void softmax_block(const RowBlock& block, bool takes_log, const float* input, float* output) {
  constexpr int64_t kElementsAtOnce = 2048;
  const int64_t step = std::clamp<int64_t>(kElementsAtOnce / block.length, 1, kMostRowsAtOnce);
  const auto across = takes_log ? softmax_across<true> : softmax_across<false>;
  const auto along = takes_log ? log_softmax_along : softmax_along;
  const auto run = block.length < kLanes ? across : along;
  for (int64_t row = 0; row < block.rows; row += step) {
    run({std::min(step, block.rows - row), block.length, block.stride}, input + row * block.stride,
        output + row * block.stride);
  }
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(softmax_block);

void log_softmax(const RowBlock& block, const float* input, float* output) {
  HWY_DYNAMIC_DISPATCH(softmax_block)(block, true, input, output);
}

void softmax(const RowBlock& block, const float* input, float* output) {
  HWY_DYNAMIC_DISPATCH(softmax_block)(block, false, input, output);
}

}  // namespace plumb
#endif
