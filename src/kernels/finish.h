#pragma once

#include <limits>

namespace plumb {

/// What is done to a sum while it is still in a register, in this order.
struct Finish {
  const float* bias = nullptr;      ///< One for each column, or null.
  const float* residual = nullptr;  ///< Laid out as the result is, or null.
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

}  // namespace plumb
