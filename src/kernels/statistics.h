#pragma once

// One-pass measurements of arrays. They work in double, so no float is too large or too small.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

namespace plumb {

/// The first four are over the finite values, and keep their defaults if there is none.
struct ValueSummary {
  float min = std::numeric_limits<float>::infinity();
  float max = -std::numeric_limits<float>::infinity();
  float smallest_magnitude = std::numeric_limits<float>::infinity();  ///< Zero aside.
  double sum_of_squares = 0;
  int64_t nans = 0;
  int64_t infinities = 0;

  void merge(const ValueSummary& more);
};

ValueSummary summarize(const float* values, size_t count);

/// Of the magnitudes that are under some limit.
struct SmallSums {
  double magnitudes = 0;
  double squares = 0;

  void merge(const SmallSums& more);
};

/// The sums are begun in float32, so the squares of those magnitudes must be within its range.
SmallSums sum_below(const float* values, size_t count, float limit);

/// Where the first of the largest values is. There must be a value.
int64_t position_of_largest(std::span<const float> values);

struct ErrorSums {
  double signal = 0;  ///< The sum of expected squared, where both are finite.
  double noise = 0;   ///< The sum of the difference squared, where both are finite.

  int64_t new_non_finite = 0;      ///< Expected is finite, and actual is not.
  int64_t changed_non_finite = 0;  ///< Expected is not finite, and actual differs. NaN matches NaN.

  void merge(const ErrorSums& more);
};

ErrorSums compare(const float* expected, const float* actual, size_t count);

struct Comparison {
  ValueSummary expected;
  ErrorSums error;

  void merge(const Comparison& more);
};

/// Both of the above, for little more than the cost of one.
Comparison summarize_and_compare(const float* expected, const float* actual, size_t count);

}  // namespace plumb
