#pragma once

// Kernels that work along one axis of a dense array. No size may be zero.

#include <cstdint>
#include <vector>

namespace plumb {

class ThreadPool;

/// An array seen as outer x length x inner.
struct AxisSizes {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

enum class Fold { Sum, SumOfMagnitudes, SumOfSquares, Max, Min };

struct Reduction {
  Fold fold = Fold::Sum;
  float divisor = 1;
  bool takes_root = false;
};

/// Reduces contiguous rows, so `sizes.inner` is 1.
void reduce_rows(const Reduction& reduction, const AxisSizes& sizes, const float* input,
                 float* output, ThreadPool& pool);

/// Reduces the middle axis. It takes the terms in another order than `reduce_rows` does, and that
/// order depends only on `sizes.length`.
void reduce_columns(const Reduction& reduction, const AxisSizes& sizes, const float* input,
                    float* output, ThreadPool& pool);

/// `sizes.inner` is 1.
void softmax_rows(const AxisSizes& sizes, bool takes_log, const float* input, float* output,
                  ThreadPool& pool);

struct RowNormalization {
  float epsilon = 0;
  const float* scale = nullptr;  ///< As long as a row.
  const float* bias = nullptr;   ///< Likewise, or null.
};

/// Gives each row a mean of 0 and a variance of 1, and then a scale and a bias. `sizes.inner` is 1.
void normalize_rows(const RowNormalization& normalization, const AxisSizes& sizes,
                    const float* input, float* output, ThreadPool& pool);

/// Output i is the sum over t < width of weights[i * width + t] * input[indices[i * width + t]].
/// With a width of 1 it is a copy.
struct Resampling {
  int64_t width = 1;
  std::vector<int64_t> indices;
  std::vector<float> weights;
};

/// `sizes` are the input's.
void resample(const Resampling& resampling, const AxisSizes& sizes, const float* input,
              float* output, ThreadPool& pool);

}  // namespace plumb
