#pragma once

#include <cmath>
#include <span>

#include "compare/accuracy/heads.h"

namespace plumb {

/// The last two axes of an output, as one row for each box.
class BoxRows {
 public:
  BoxRows(const Tensor& output, HeadKind head)
      : head_(head), wide_(output.converted(DType::Float32)), values_(wide_.values<float>()) {
    count_ = output.shape()[output.rank() - 2];
    width_ = output.shape().back();
    is_transposed_ = is_dense(head) && count_ < width_;
    if (is_transposed_) {
      std::swap(count_, width_);
    }
  }

  int64_t count() const { return count_; }
  int64_t width() const { return width_; }

  double at(int64_t row, int64_t column) const {
    return values_[static_cast<size_t>(is_transposed_ ? column * count_ + row
                                                      : row * width_ + column)];
  }

  BoxEdges box(int64_t row) const {
    const int64_t first = head_ == HeadKind::Ssd ? 3 : 0;
    const double x = at(row, first);
    const double y = at(row, first + 1);
    if (!is_dense(head_)) {
      return {x, y, at(row, first + 2), at(row, first + 3)};
    }
    const double across = at(row, 2) / 2;
    const double down = at(row, 3) / 2;
    return {x - across, y - down, x + across, y + down};
  }

  /// Whether the coordinates are fractions of the input, and not its pixels.
  bool are_fractions() const {
    constexpr double kLargestFraction = 4;
    return head_ == HeadKind::Ssd ||
           all_in_column(2, [](double value) { return std::abs(value) < kLargestFraction; });
  }

  // These are for a head that outputs final detections, padded with a negative class or zero score.
  double label(int64_t row) const { return at(row, head_ == HeadKind::Ssd ? 1 : 5); }
  double score(int64_t row) const { return at(row, head_ == HeadKind::Ssd ? 2 : 4); }
  bool ends_list(int64_t row) const { return head_ == HeadKind::Ssd && at(row, 0) < 0; }
  bool is_chosen(int64_t row) const {
    return label(row) >= 0 && label(row) < kMaxElements && score(row) > 0;
  }

  template <typename Test>
  bool all_in_column(int64_t column, const Test& test) const {
    for (int64_t row = 0; row < count_; ++row) {
      if (std::isfinite(at(row, column)) && !test(at(row, column))) {
        return false;
      }
    }
    return true;
  }

  bool is_whole(int64_t column) const {
    return all_in_column(column, [](double value) { return value == std::floor(value); });
  }

 private:
  HeadKind head_;
  Tensor wide_;
  std::span<const float> values_;
  int64_t count_ = 0;
  int64_t width_ = 0;
  bool is_transposed_ = false;
};

}  // namespace plumb
