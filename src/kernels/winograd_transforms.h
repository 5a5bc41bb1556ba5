#pragma once

// The changes of basis in Winograd's F(m x m, 3 x 3), with one channel to a lane. A patch of
// (m + 2)² pixels becomes as many points, each is multiplied by its own matrix of weights, and the
// products become a tile of m² results. m is 2 or 4.

#include <array>
#include <cstdint>

#include "kernels/finish.h"

namespace plumb {

inline constexpr int64_t kLargestWinogradTile = 4;
inline constexpr int64_t kLargestWinogradPatch = kLargestWinogradTile + 2;

struct WinogradPatch {
  int64_t tile = 0;  ///< m.
  int64_t channels = 0;

  /// By row and column. Padding points at zeros.
  std::array<std::array<const float*, kLargestWinogradPatch>, kLargestWinogradPatch> pixels;

  int64_t rows = 0;  ///< Of its tile, as far as that lies inside the result.
  int64_t columns = 0;
};

/// Writes whole vectors of channels for each point.
///
/// A result's error is in proportion to the largest values in the patch, and not only to those in
/// its own window. So this returns false if some window is far smaller than the patch, or if a
/// value is NaN, infinite, or so large that a sum might overflow.
bool transform_patch(const WinogradPatch& patch, float* points, int64_t point_stride);

/// With weights up to this size, nothing overflows in a patch that `transform_patch` accepts.
inline constexpr float kLargestWinogradWeight = 0x1p40F;

/// Where a tile's results go: some channels of some pixels.
struct WinogradResults {
  int64_t tile = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t channels = 0;

  float* first = nullptr;
  int64_t line_stride = 0;
  int64_t pixel_stride = 0;
  Finish finish;
};

/// Reads whole vectors of channels from each point.
void transform_products(const float* points, int64_t point_stride, const WinogradResults& results);

/// From nine arrays, one after another and a tap in each, to one array for each point. `count` is
/// their length, in whole vectors.
void transform_taps(int64_t tile, const float* taps, int64_t count, float* points,
                    int64_t point_stride);

}  // namespace plumb
