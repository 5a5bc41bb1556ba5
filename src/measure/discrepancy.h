#pragma once

#include <limits>
#include <span>

#include "kernels/statistics.h"

namespace plumb {

/// The ratio given to a result that is exact, and the negative of the least that a finite one gets.
inline constexpr double kExactDb = 200;

/// The ratio given to a result with a new NaN or infinity.
inline constexpr double kBrokenDb = -std::numeric_limits<double>::infinity();

/// The error of actual values against expected ones, summed in constant memory.
class Discrepancy {
 public:
  void add(std::span<const float> expected, std::span<const float> actual);
  void add(const ErrorSums& sums) { sums_.merge(sums); }
  void merge(const Discrepancy& other) { sums_.merge(other.sums_); }

  /// Signal to error in dB, where both are finite; kBrokenDb if only the expected value is.
  double sqnr_db() const;

  /// Places where the expected value is infinite or NaN, and the actual one is something else.
  int64_t changed_non_finite() const { return sums_.changed_non_finite; }

  /// The sum of the squares of the expected values.
  double signal() const { return sums_.signal; }

  /// The sum of the squares of the errors.
  double noise() const { return sums_.noise; }

  /// Whether there was anything but zeros and non-finite values to compare.
  bool has_substance() const { return sums_.signal > 0 || sums_.noise > 0; }

 private:
  ErrorSums sums_;
};

/// The ratio of two powers, within `kExactDb` of zero.
double ratio_db(double signal, double noise);

/// The power of the error, relative to the signal's, that a ratio stands for.
double noise_of(double sqnr_db);

}  // namespace plumb
