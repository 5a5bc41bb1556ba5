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

/// Rows shorter than a vector, such as a detector's two classes, take a lane each.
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
      const Vec value = exp_of_nonpositive(hn::Sub(load(&columns[i][row]), largest));
      store(value, &columns[i][row]);
      sum = hn::Add(sum, value);
    }
    for (int64_t i = 0; i < length; ++i) {
      store(hn::Div(load(&columns[i][row]), sum), &columns[i][row]);
    }
  }
  for (int64_t i = 0; i < length; ++i) {
    for (int64_t row = 0; row < rows; ++row) {
      output[row * stride + i] = columns[i][row];
    }
  }
}

void softmax_block(const RowBlock& block, const float* input, float* output) {
  constexpr int64_t kElementsAtOnce = 2048;
  const int64_t step = std::clamp<int64_t>(kElementsAtOnce / block.length, 1, kMostRowsAtOnce);
  const auto run = block.length < kLanes ? softmax_across : softmax_along;
  for (int64_t row = 0; row < block.rows; row += step) {
    run({std::min(step, block.rows - row), block.length, block.stride}, input + row * block.stride,
        output + row * block.stride);
  }
}

/// Returns the sum of the exponentials. It may leave them in `output`.
HWY_INLINE float sum_exponentials(const float* row, float* output, int64_t length, Vec largest) {
  if (length >= kLanes) {
    return exponentiate(row, output, length, largest);
  }
  const Vec values = exp_of_nonpositive(hn::Sub(load_first(row, length), largest));
  return sum_of_lanes(hn::IfThenElseZero(first_lanes(length), values));
}

void log_softmax_block(const RowBlock& block, const float* input, float* output) {
  const auto [rows, length, stride] = block;
  for (int64_t row = 0; row < rows; ++row, input += stride, output += stride) {
    const Vec largest = splat(length >= kLanes ? largest_of(input, length)
                                               : *std::max_element(input, input + length));
    const Vec log = log_of(splat(sum_exponentials(input, output, length, largest)));
    for (int64_t i = 0; i < length; i += kLanes) {
      store_some(hn::Sub(hn::Sub(load_some(input + i, length - i), largest), log), output + i,
                 length - i);
    }
  }
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(softmax_block);
HWY_EXPORT(log_softmax_block);

void log_softmax(const RowBlock& block, const float* input, float* output) {
  HWY_DYNAMIC_DISPATCH(log_softmax_block)(block, input, output);
}

void softmax(const RowBlock& block, const float* input, float* output) {
  HWY_DYNAMIC_DISPATCH(softmax_block)(block, input, output);
}

}  // namespace plumb
#endif
