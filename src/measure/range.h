#pragma once

#include <span>

#include "kernels/statistics.h"
#include "tensor/dtype.h"

namespace plumb {

/// The extent of the values that a tensor has held, in constant memory. All but the counts are over
/// its finite values.
class Range {
 public:
  void add(std::span<const float> values);
  void add(const ValueSummary& summary, int64_t count);
  void merge(const Range& other);

  /// As if every value had been multiplied by a positive `factor`.
  void scale(float factor);

  bool has_finite() const { return summary_.min <= summary_.max; }
  double min() const { return summary_.min; }
  double max() const { return summary_.max; }

  /// The value of largest magnitude, with its sign; 0 if there is none.
  double extreme() const;
  double peak() const;

  /// The least magnitude other than zero; infinite if there is none.
  double smallest() const { return summary_.smallest_magnitude; }
  double root_mean_square() const;

  int64_t nans() const { return summary_.nans; }
  int64_t infinities() const { return summary_.infinities; }

  /// Whether a finite value would become infinite in `type`.
  bool overflows(DType type) const;

 private:
  ValueSummary summary_;
  int64_t count_ = 0;
};

}  // namespace plumb
