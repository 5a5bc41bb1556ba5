#include "kernels/gemm_tile.h"

#include "kernels/highway_config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm_tile.cc"
#include <hwy/foreach_target.h>

#include "kernels/sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

template <int kRows, int kVectors, bool kHalfSums>
void multiply_tile(const Tile& tile) {
  constexpr int64_t kWidth = kVectors * kLanes;
  Sums<kRows, kVectors, kHalfSums> sums;
  if (tile.resumes) {
    sums.resume(tile.c, tile.c_stride, tile.last_lanes);
  }
  const int64_t depth = tile.depth;
  const int64_t prefetch_step = tile.prefetch_step * kSteps;
  const float* b = tile.b;
  const char* prefetch = tile.prefetch;
  for (int64_t tap = 0; tap < tile.taps; ++tap) {
    const unsigned inside = tile.inside == nullptr ? ~0U : tile.inside[tap];
    if (inside == 0) {
      b += depth * kWidth;
      continue;
    }
    const float* a[kRows];
    PLUMB_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const int64_t offset = tile.row_offsets[row] + tile.tap_offsets[tap];
      a[row] = (inside >> row & 1U) != 0 ? tile.a + offset : tile.zeros;
    }
    int64_t k = 0;
    for (; k + kSteps <= depth; k += kSteps) {
      __builtin_prefetch(prefetch, 0, kToSecondLevel);
      prefetch += prefetch_step;
      PLUMB_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        sums.add_products(a, k + step, b + step * kWidth);
      }
      b += kSteps * kWidth;
    }
    for (; kSteps > 1 && k < depth; ++k) {
      sums.add_products(a, k, b);
      b += kWidth;
    }
  }
  if (tile.finishes) {
    sums.finish(tile.finish, tile.c_stride, tile.last_lanes);
  }
  sums.write(tile.c, tile.c_stride, tile.last_lanes);
}

template <bool kHalfSums, int kVectors = kMostVectors, int kRows = most_rows(kVectors, kHalfSums)>
void list_tiles(TileKernels& kernels) {
  kernels.most_rows[kVectors] = most_rows(kVectors, kHalfSums);
  kernels.functions[kVectors][kRows] = multiply_tile<kRows, kVectors, kHalfSums>;
  if constexpr (kRows > 1) {
    list_tiles<kHalfSums, kVectors, kRows - 1>(kernels);
  } else if constexpr (kVectors > 1) {
    list_tiles<kHalfSums, kVectors - 1>(kernels);
  }
}

TileKernels all_tiles(bool half_sums) {
  TileKernels kernels{kLanes, kBestVectors, kMostVectors};
  if (half_sums) {
    list_tiles<true>(kernels);
  } else {
    list_tiles<false>(kernels);
  }
  return kernels;
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(all_tiles);

TileKernels tile_kernels(bool half_sums) {
  return HWY_DYNAMIC_DISPATCH(all_tiles)(half_sums);
}

}  // namespace plumb
#endif
