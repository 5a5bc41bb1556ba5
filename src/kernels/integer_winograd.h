#pragma once

// Winograd's F(4x4, 3x3) in integers: 36 products for a tile of 16 results, where the definition
// takes 144. Unlike its form in floats, it gives exactly the definition's sums.
//
// - A transformed level is a sum of levels whose factors add up to at most 10 * 10 in size. Levels
//   are within 255 of their zero point, so it fits int16.
// - The transform of the weights is scaled by 24 along each axis, which clears its fractions. (One
//   row is scaled by 6 instead, and its results are multiplied by 4.) Its factors then add up to at
//   most 12 * 12, so transformed int8 weights fit int16 too.
// - Everything after that is a sum or a product modulo 2^32, and ends in 576 times the true sum.
//   Multiplying by the inverse of 9 leaves 64 times it, which `is_exact` requires to fit int32.

#include <span>
#include <vector>

#include "kernels/integer_results.h"
#include "kernels/integer_weights.h"
#include "kernels/square_windows.h"

namespace plumb {

/// A dense 3x3 convolution with a stride of 1.
class IntegerWinograd {
 public:
  static constexpr int64_t kTileSide = 4;
  static constexpr int64_t kPatchSide = 6;
  static constexpr int64_t kPoints = kPatchSide * kPatchSide;

  /// Whether it applies, and would be quicker than the product that `direct` describes.
  static bool pays(const SquareWindows& shape, int64_t filters, const IntegerScheme& direct);

  /// Weights are by filter, channel, row and column, less their zero points.
  static bool is_exact(std::span<const int16_t> weights, int64_t filters);
  static std::vector<int16_t> transformed(std::span<const int16_t> weights);

  IntegerWinograd(const SquareWindows& shape, int64_t filters, Requantization rule);

  /// How transformed weights are to be packed.
  const IntegerScheme& scheme() const { return scheme_; }
  IntegerMatrices weight_layout() const;

  /// How many transformed levels there are.
  int64_t points() const { return kPoints * plane_; }

  void transform(const std::byte* images, int16_t* points, ThreadPool& pool) const;

  void multiply(const int16_t* points, const int32_t* weights, const IntegerResults& results,
                ThreadPool& pool) const;

 private:
  struct Task {
    int64_t first_tile;
    int64_t tiles;
    int64_t panel;
  };

  void add_products(const Task& task, const int16_t* points, const int32_t* weights,
                    int32_t* products) const;
  void write_results(const Task& task, int32_t* sums, const IntegerResults& results) const;

  SquareWindows shape_;
  int64_t filters_;
  Requantization rule_;
  IntegerScheme scheme_;
  IntegerPanels panels_;
  IntegerKernels kernels_;
  int64_t tiles_down_;
  int64_t tiles_across_;
  int64_t tiles_;
  int64_t plane_;  // one point of every tile
  std::vector<std::byte> padding_;
};

}  // namespace plumb
