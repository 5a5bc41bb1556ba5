#include "kernels/gemm_tile.h"

#include <algorithm>

#include "kernels/highway_config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm_tile.cc"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;
constexpr int kBestVectors = kRegisters == 32 ? 4 : 2;
constexpr int kMostVectors = kRegisters == 32 ? 4 : 3;

// A narrow tile has so little work in each step that the loop's own instructions would count.
constexpr int kSteps = HWY_TARGET == HWY_AVX2 ? 4 : 1;

/// Beside the sums, the registers hold a row of B and one element of A.
constexpr int most_rows(int vectors, bool half_sums) {
  const int fitting = (kRegisters - vectors - 1) / vectors;
  return std::min<int>(fitting, half_sums ? 3 : TileKernels::kMaxRows);
}

template <int kRows, int kVectors, bool kHalfSums>
class Sums {
 public:
  HWY_INLINE explicit Sums(const Tile& tile) {
    PLUMB_UNROLL
    for (int i = 0; i < kCount; ++i) {
      sums_[i] = splat(0);
    }
    if (tile.resumes) {
      PLUMB_UNROLL
      for (int i = 0; i < kCount; ++i) {
        sums_[i] = read(tile.c, i, tile.c_stride, tile.last_lanes);
      }
    }
  }

  HWY_INLINE void add_products(const float* const (&a)[kRows], int64_t k, const float* b) {
    Vec weights[kVectors];
    PLUMB_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      weights[v] = load(b + v * kLanes);
    }
    PLUMB_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vec value = splat(a[row][k]);
      PLUMB_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec sum = hn::MulAdd(value, weights[v], sums_[row * kVectors + v]);
        sums_[row * kVectors + v] = kHalfSums ? round_to_half(sum) : sum;
      }
    }
  }

  HWY_INLINE void finish(const Finish& finish, int64_t stride, int64_t last_lanes) {
    if (finish.bias != nullptr) {
      add(finish.bias, 0, last_lanes);
    }
    if (finish.residual != nullptr) {
      add(finish.residual, stride, last_lanes);
    }
    if (finish.low != -kInfinity) {
      PLUMB_UNROLL
      for (int i = 0; i < kCount; ++i) {
        sums_[i] = at_least(sums_[i], splat(finish.low));
      }
    }
    if (finish.high != kInfinity) {
      PLUMB_UNROLL
      for (int i = 0; i < kCount; ++i) {
        sums_[i] = at_most(sums_[i], splat(finish.high));
      }
    }
  }

  HWY_INLINE void write(float* c, int64_t stride, int64_t last_lanes) const {
    if (HWY_TARGET != HWY_AVX3 && last_lanes == kLanes) {
      // Masked stores are slow on some processors.
      PLUMB_UNROLL
      for (int i = 0; i < kCount; ++i) {
        store(sums_[i], c + offset(i, stride));
      }
      return;
    }
    PLUMB_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (is_last(i)) {
        store_first(sums_[i], c + offset(i, stride), last_lanes);
      } else {
        store(sums_[i], c + offset(i, stride));
      }
    }
  }

 private:
  static constexpr int kCount = kRows * kVectors;

  static constexpr bool is_last(int i) { return kLanes > 1 && i % kVectors == kVectors - 1; }

  static HWY_INLINE int64_t offset(int i, int64_t stride) {
    return i / kVectors * stride + i % kVectors * kLanes;
  }

  static HWY_INLINE Vec read(const float* matrix, int i, int64_t stride, int64_t last_lanes) {
    const float* from = matrix + offset(i, stride);
    if (!is_last(i)) {
      return load(from);
    }
    return PLUMB_X86_VECTORS ? load_first(from, last_lanes) : load_some(from, last_lanes);
  }

  HWY_INLINE void add(const float* terms, int64_t stride, int64_t last_lanes) {
    PLUMB_UNROLL
    for (int i = 0; i < kCount; ++i) {
      sums_[i] = hn::Add(sums_[i], read(terms, i, stride, last_lanes));
    }
  }

  Vec sums_[kCount];
};

template <int kRows, int kVectors, bool kHalfSums>
void multiply_tile(const Tile& tile) {
  constexpr int64_t kWidth = kVectors * kLanes;
  constexpr int kToSecondLevel = 2;
  Sums<kRows, kVectors, kHalfSums> sums(tile);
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
