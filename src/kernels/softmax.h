#pragma once

#include <cstdint>

namespace plumb {

/// Rows of `length` elements, which start `stride` apart.
struct RowBlock {
  int64_t rows = 0;
  int64_t length = 0;
  int64_t stride = 0;
};

/// The softmax of each row, whose bits depend on that row alone. `output` may be `input`.
void softmax(const RowBlock& block, const float* input, float* output);

/// Its logarithm, in memory that is not the input's.
void log_softmax(const RowBlock& block, const float* input, float* output);

}  // namespace plumb
