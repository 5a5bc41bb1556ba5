#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

namespace plumb {

struct WeightedOffset {
  int64_t offset = 0;
  double weight = 1;
};

/// The elements of one channel that make up a sample at a real-valued position. It is built one
/// axis at a time, outermost first, and then serves every channel.
class Stencil {
 public:
  /// Starts a new sample.
  void reset(double weight = 1) {
    points_.assign(1, {0, weight});
    next_.clear();
  }

  /// Lets `index` of the current axis, which has `size` entries, contribute. An index outside the
  /// axis stands for zero, and a NaN makes the sample NaN.
  void add(double index, double weight, int64_t size) {
    const bool is_nan = std::isnan(index);
    if (size == 0 || index < 0 || index >= static_cast<double>(size)) {
      return;
    }
    const int64_t at = is_nan ? 0 : static_cast<int64_t>(index);
    for (const WeightedOffset& point : points_) {
      next_.push_back({point.offset * size + at, is_nan ? index : point.weight * weight});
    }
  }

  void finish_axis() {
    points_.swap(next_);
    next_.clear();
  }

  std::span<const WeightedOffset> points() const { return points_; }

 private:
  std::vector<WeightedOffset> points_;
  std::vector<WeightedOffset> next_;
};

template <typename T>
T interpolate(std::span<const WeightedOffset> points, const T* plane) {
  double value = 0;
  for (const WeightedOffset& point : points) {
    value += point.weight * plane[point.offset];
  }
  return static_cast<T>(value);
}

}  // namespace plumb
