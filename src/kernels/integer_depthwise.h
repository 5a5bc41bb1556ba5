#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "kernels/integer_results.h"
#include "kernels/lines.h"
#include "kernels/square_windows.h"
#include "tensor/tensor.h"

namespace plumb {

class ThreadPool;

/// A depthwise convolution that slides along each line with the sums of the windows that are still
/// open in its registers, so a column of levels is loaded and paired up once for all of them.
class IntegerDepthwise {
 public:
  /// Whether this target has a kernel for the shape.
  static bool can_run(const SquareWindows& shape);

  /// `weights` are by channel, row and column, and within 255 of zero. The rule gives floats,
  /// or `suits_registers`.
  IntegerDepthwise(const SquareWindows& shape, std::span<const int16_t> weights,
                   const Requantization& rule);

  void run(const std::byte* images, const IntegerResults& results, ThreadPool& pool) const;

  /// On this thread, computes line `y` of one image, as the rows of `results` from `first_row` on.
  void run_line(const std::byte* image, const LineRing& ring, int64_t y,
                const IntegerResults& results, int64_t first_row) const;

  static constexpr int kLongestSide = 5;

  /// What the kernel needs for a stretch of one line of results.
  struct Line {
    const SquareWindows& shape;
    const Requantization& rule;
    std::array<const std::byte*, kLongestSide> rows;
    int64_t first_pixel;
    const int32_t* blocks;  ///< From that of the first channel on.
    SumBlock results;       ///< A row for each pixel.
  };

  using LineKernel = void (*)(const Line& line);

 private:
  void pack_channel(std::span<const int16_t> weights, const Requantization& rule, int64_t channel,
                    int32_t* to, int64_t width) const;

  SquareWindows shape_;
  Requantization rule_;  // without its arrays, which are in the blocks
  LineKernel kernel_;
  int64_t block_width_;
  Tensor blocks_;
  std::vector<std::byte> padding_;  // a line of zero points
};

}  // namespace plumb
