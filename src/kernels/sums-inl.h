// The sums of a register tile, and how large a tile the target's registers allow.

#if defined(PLUMB_KERNELS_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLUMB_KERNELS_SUMS_INL_H
#undef PLUMB_KERNELS_SUMS_INL_H
#else
#define PLUMB_KERNELS_SUMS_INL_H
#endif

#include <algorithm>

#include "kernels/gemm_tile.h"
#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {

inline constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;
inline constexpr int kBestVectors = kRegisters == 32 ? 4 : 2;
inline constexpr int kMostVectors = kRegisters == 32 ? 4 : 3;

// A narrow tile has so little work in each step that the loop's own instructions would count.
inline constexpr int kSteps = HWY_TARGET == HWY_AVX2 ? 4 : 1;

inline constexpr int kToSecondLevel = 2;  // how near a prefetch brings its line

/// Beside the sums, the registers hold a row of B and one element of A.
constexpr int most_rows(int vectors, bool half_sums) {
  const int fitting = (kRegisters - vectors - 1) / vectors;
  return std::min<int>(fitting, half_sums ? 3 : TileKernels::kMaxRows);
}

/// `sum += a * b`. With only 16 registers, GCC reorders unrolled steps and moves sums about until
/// it has to spill them, so there the instruction is spelled out.
HWY_INLINE void add_product(Vec a, Vec b, Vec& sum) {
#if HWY_TARGET == HWY_AVX2
  asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

template <int kRows, int kVectors, bool kHalfSums>
class Sums {
 public:
  HWY_INLINE Sums() {
    PLUMB_UNROLL
    for (int i = 0; i < kCount; ++i) {
      sums_[i] = splat(0);
    }
  }

  HWY_INLINE void resume(const float* c, int64_t stride, int64_t last_lanes) {
    PLUMB_UNROLL
    for (int i = 0; i < kCount; ++i) {
      sums_[i] = read(c, i, stride, last_lanes);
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
        Vec& sum = sums_[row * kVectors + v];
        add_product(value, weights[v], sum);
        if constexpr (kHalfSums) {
          sum = round_to_half(sum);
        }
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
    if (HWY_TARGET != HWY_AVX3 && last_lanes == kLanes) {
      PLUMB_UNROLL
      for (int i = 0; i < kCount; ++i) {
        sums_[i] = hn::Add(sums_[i], load(terms + offset(i, stride)));
      }
      return;
    }
    PLUMB_UNROLL
    for (int i = 0; i < kCount; ++i) {
      sums_[i] = hn::Add(sums_[i], read(terms, i, stride, last_lanes));
    }
  }

  Vec sums_[kCount];
};

}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
