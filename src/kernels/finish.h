#pragma once

#include <cstdint>
#include <limits>

namespace plumb {

/// What is done to a sum while it is still in a register, in this order.
struct Finish {
  const float* bias = nullptr;      ///< One for each column, or null.
  const float* residual = nullptr;  ///< Laid out as the result is, or null.
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();

  /// For the part of the result that starts in this column, of the row at this offset.
  Finish from(int64_t row_offset, int64_t column) const {
    return {bias == nullptr ? nullptr : bias + column,
            residual == nullptr ? nullptr : residual + row_offset + column, low, high};
  }
};

}  // namespace plumb
