#pragma once

#include <cmath>
#include <span>

#include "score/heads.h"

namespace plumb {

/// The last two axes of an output, as one row for each box.
class BoxRows {
 public:
  BoxRows(const Tensor& output, HeadKind head)
      : wide_(output.converted(DType::Float32)), values_(wide_.values<float>()) {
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

  BoxEdges corners(int64_t row, int64_t first) const {
    return {at(row, first), at(row, first + 1), at(row, first + 2), at(row, first + 3)};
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
  Tensor wide_;
  std::span<const float> values_;
  int64_t count_ = 0;
  int64_t width_ = 0;
  bool is_transposed_ = false;
};

}  // namespace plumb
