#pragma once

#include <cstdint>

namespace plumb {

/// A rectangle of a matrix.
struct Region {
  int64_t row = 0;
  int64_t rows = 0;
  int64_t column = 0;
  int64_t columns = 0;
};

}  // namespace plumb
