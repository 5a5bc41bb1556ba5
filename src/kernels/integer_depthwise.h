#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "kernels/requantization.h"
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

  /// `weights` are by channel, row and column, and within 255 of zero. The rule `suits_registers`.
  IntegerDepthwise(const SquareWindows& shape, std::span<const int16_t> weights,
                   const Requantization& rule);

  /// The results are dense.
  void run(const std::byte* images, std::byte* results, ThreadPool& pool) const;

  static constexpr int kLongestSide = 5;

  /// What the kernel needs for one line of results.
  struct Line {
    const SquareWindows& shape;
    const Requantization& rule;
    const int32_t* blocks;
    std::array<const std::byte*, kLongestSide> rows;
    std::byte* results;
  };

 private:
  void pack_channel(std::span<const int16_t> weights, const Requantization& rule, int64_t channel,
                    int32_t* to, int64_t width) const;

  SquareWindows shape_;
  Requantization rule_;  // without its arrays, which are in the blocks
  Tensor blocks_;
  std::vector<std::byte> padding_;  // a line of zero points
};

}  // namespace plumb
