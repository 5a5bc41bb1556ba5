// Whether Winograd's method pays, and with which tile. Costs are in cycles of one core.

#include <algorithm>

#include "kernels/gemm_tile.h"
#include "kernels/winograd.h"

namespace plumb {
namespace {

constexpr double kVectorProductsPerCycle = 2;

/// A network's weights seldom stay in a cache from one run to the next. Cores with 512-bit
/// vectors are built to fetch them about twice as fast as others.
double weights_per_cycle(int64_t lanes) {
  return lanes >= 16 ? 2 : 1;
}

/// Each way, for one vector of channels at one point.
constexpr double kTransformCycles = 4;

/// A register tile of fewer rows waits on its own sums, and takes as long as this.
constexpr int64_t kFewestRows = 4;

/// The method costs memory and accuracy, so it must save a fair share of the time.
constexpr double kWorthwhileShare = 0.85;

/// Below this, the lanes of a transform or the depth of a product are mostly waste.
constexpr int64_t kFewestChannels = 16;

/// Of so many rows times as many matrices of weights as there are `points`.
double product_cycles(const WinogradShape& shape, int64_t lanes, int64_t rows, int64_t points) {
  const auto vectors =
      static_cast<double>(points * shape.channels * divide_up(shape.filters, lanes));
  const double arithmetic =
      vectors * static_cast<double>(std::max(rows, kFewestRows)) / kVectorProductsPerCycle;
  const double traffic = vectors * static_cast<double>(lanes) / weights_per_cycle(lanes);
  // Prefetching hides most of the lesser behind the greater.
  return std::max(arithmetic, traffic) + std::min(arithmetic, traffic) / 4;
}

}  // namespace

std::optional<int64_t> best_winograd_tile(const WinogradShape& shape) {
  if (std::min(shape.channels, shape.filters) < kFewestChannels) {
    return std::nullopt;
  }
  const int64_t lanes = tile_kernels(false).lanes;
  const int64_t vectors = divide_up(shape.channels, lanes) + divide_up(shape.filters, lanes);
  double least = kWorthwhileShare * product_cycles(shape, lanes, shape.tiles(1), 9);
  std::optional<int64_t> best;
  for (const int64_t tile : {2, 4}) {
    const int64_t points = (tile + 2) * (tile + 2);
    const int64_t tiles = shape.tiles(tile);
    const double cycles = product_cycles(shape, lanes, tiles, points) +
                          kTransformCycles * static_cast<double>(tiles * points * vectors);
    if (cycles < least) {
      least = cycles;
      best = tile;
    }
  }
  return best;
}

}  // namespace plumb
