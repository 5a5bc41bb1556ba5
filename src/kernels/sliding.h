#pragma once

// Windows that slide over channels-last images, one channel to a lane: pooling, depthwise
// convolution, and convolution in groups too narrow to fill a vector.

#include <array>
#include <vector>

#include "kernels/extents.h"
#include "kernels/finish.h"
#include "kernels/lines.h"
#include "kernels/pointwise.h"

namespace plumb {

struct SlidingAxis {
  /// The taps of one output that lie inside the input, and how many an average counts.
  struct Taps {
    int64_t begin = 0;
    int64_t end = 1;
    float counted = 1;
  };

  int64_t input = 1;
  int64_t input_stride = 0;  ///< In elements.
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;  ///< Before the first element.
  std::vector<Taps> outputs{Taps()};

  /// Where `tap` of output `at` lies.
  int64_t offset(int64_t at, int64_t tap) const {
    return (at * stride - pad + tap * dilation) * input_stride;
  }
};

struct SlidingWindow {
  enum class Kind {
    Max,
    Average,
    Weighted,
    WeightedInHalf,  ///< Each sum is rounded to float16 after every term.
    Grouped,         ///< Each channel is a weighted sum over the channels of its group.
  };

  struct Arguments {
    const float* input = nullptr;    ///< With its channels contiguous.
    const float* weights = nullptr;  ///< By tap, then member of the group, then channel.
    float* output = nullptr;         ///< Dense, with its channels last.
    Finish finish;                   ///< Without a residual.
    Epilogue epilogue;
  };

  Kind kind = Kind::Max;
  Extent images;
  int64_t channels = 0;
  std::array<SlidingAxis, 3> axes;  ///< Depth, height and width.
  int64_t group_size = 1;           ///< For Grouped: a divisor of the number of lanes in a vector.

  void run(const Arguments& arguments, ThreadPool& pool) const;

  /// For images without depth.
  void run(const LineTask& task) const;
};

}  // namespace plumb
