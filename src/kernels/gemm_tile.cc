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
        sums_[i] = load(tile.c + offset(i, tile.c_stride));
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

  HWY_INLINE void finish(const Finish& finish, int64_t stride) {
    if (finish.bias != nullptr) {
      add(finish.bias, 0);
    }
    if (finish.residual != nullptr) {
      add(finish.residual, stride);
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

  HWY_INLINE void write(float* c, int64_t stride) const {
    PLUMB_UNROLL
    for (int i = 0; i < kCount; ++i) {
      store(sums_[i], c + offset(i, stride));
    }
  }

 private:
  static constexpr int kCount = kRows * kVectors;

  static HWY_INLINE int64_t offset(int i, int64_t stride) {
    return i / kVectors * stride + i % kVectors * kLanes;
  }

  HWY_INLINE void add(const float* terms, int64_t stride) {
    PLUMB_UNROLL
    for (int i = 0; i < kCount; ++i) {
      sums_[i] = hn::Add(sums_[i], load(terms + offset(i, stride)));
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
    sums.finish(tile.finish, tile.c_stride);
  }
  sums.write(tile.c, tile.c_stride);
}

void run_ragged(TileKernels::Function function, const Tile& tile, int64_t rows, int64_t columns) {
  constexpr int64_t kStride = kMostVectors * kLanes;
  alignas(64) float sums[TileKernels::kMaxRows * kStride];
  for (int64_t row = 0; tile.resumes && row < rows; ++row) {
    for (int64_t i = 0; i < columns; i += kLanes) {
      store(load_some(tile.c + row * tile.c_stride + i, columns - i), sums + row * kStride + i);
    }
  }
  Tile whole = tile;
  whole.c = sums;
  whole.c_stride = kStride;
  whole.finishes = false;
  function(whole);

  const Finish finish = tile.finishes ? tile.finish : Finish();
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; i += kLanes) {
      const int64_t offset = row * tile.c_stride + i;
      Vec sum = load(sums + row * kStride + i);
      if (finish.bias != nullptr) {
        sum = hn::Add(sum, load_some(finish.bias + i, columns - i));
      }
      if (finish.residual != nullptr) {
        sum = hn::Add(sum, load_some(finish.residual + offset, columns - i));
      }
      store_some(clamp(sum, splat(finish.low), splat(finish.high)), tile.c + offset, columns - i);
    }
  }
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
  kernels.run_ragged = run_ragged;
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
