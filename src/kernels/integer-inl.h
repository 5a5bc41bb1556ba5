// What the integer kernels share, and the only place that knows their special products.

#if defined(PLUMB_KERNELS_INTEGER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLUMB_KERNELS_INTEGER_INL_H
#undef PLUMB_KERNELS_INTEGER_INL_H
#else
#define PLUMB_KERNELS_INTEGER_INL_H
#endif

#include <array>

#include "kernels/dot_products.h"
#include "kernels/vector-inl.h"

#undef PLUMB_ARM_VECTORS
#define PLUMB_ARM_VECTORS (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)
#undef PLUMB_REAL_VECTORS
#define PLUMB_REAL_VECTORS (PLUMB_X86_VECTORS || PLUMB_ARM_VECTORS)

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {

using IntVec = hn::Vec<Ints>;

/// Whether this target has the `kDots` forms below, and this processor can run them.
inline bool has_dots() {
#if HWY_TARGET == HWY_AVX3
  return dot_products().avx512_vnni;
#elif HWY_TARGET == HWY_AVX2
  return dot_products().avx_vnni;
#elif PLUMB_ARM_VECTORS
  return dot_products().arm_sdot;
#else
  return false;
#endif
}

// On x86 the products are assembly because Highway 1.0 lacks VNNI, and because GCC otherwise
// reorders a tile's products until its sums no longer fit the registers. An assembler takes VNNI
// for AVX-512's unless it is told otherwise.
#undef PLUMB_VNNI
#if HWY_TARGET == HWY_AVX2
#define PLUMB_VNNI(name, sums, a, b) \
  asm("%{vex%} " name " %2, %1, %0" : "+x"((sums).raw) : "x"((a).raw), "x"((b).raw))
#else
#define PLUMB_VNNI(name, sums, a, b) \
  asm(name " %2, %1, %0" : "+v"((sums).raw) : "v"((a).raw), "v"((b).raw))
#endif

/// Each lane of `sums` gains the two products of the int16 halves of `a` and `b`, and may wrap.
template <bool kDots>
HWY_INLINE IntVec add_pair_products(IntVec sums, IntVec a, IntVec b) {
#if PLUMB_X86_VECTORS
  if constexpr (kDots) {
    PLUMB_VNNI("vpdpwssd", sums, a, b);
  } else {
    IntVec products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sums.raw), "=&v"(products.raw)
        : "v"(a.raw), "v"(b.raw));
  }
  return sums;
#elif PLUMB_ARM_VECTORS
  // A tile sorts each operand once, however many products it is in.
  const auto sorted = [](IntVec x) HWY_ATTR {
    const uint8x16_t order = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    return vreinterpretq_s16_u8(vqtbl1q_u8(vreinterpretq_u8_s32(x.raw), order));
  };
  const int16x8_t x = sorted(a);
  const int16x8_t y = sorted(b);
  return IntVec(vmlal_high_s16(vmlal_s16(sums.raw, vget_low_s16(x), vget_low_s16(y)), x, y));
#else
  const auto lower = [](IntVec x) { return hn::ShiftRight<16>(hn::ShiftLeft<16>(x)); };
  return hn::Add(sums, hn::Add(hn::Mul(lower(a), lower(b)),
                               hn::Mul(hn::ShiftRight<16>(a), hn::ShiftRight<16>(b))));
#endif
}

/// The same, for a loop that is short enough to be left to the compiler.
HWY_INLINE IntVec pair_products_plus(IntVec a, IntVec b, IntVec sums) {
#if HWY_TARGET == HWY_AVX3
  return hn::Add(sums, IntVec{_mm512_madd_epi16(a.raw, b.raw)});
#elif HWY_TARGET == HWY_AVX2
  return hn::Add(sums, IntVec{_mm256_madd_epi16(a.raw, b.raw)});
#else
  return add_pair_products<false>(sums, a, b);
#endif
}

#if PLUMB_REAL_VECTORS
/// Each lane of `sums` gains the four products of the bytes in `a` and the int8 in `b`. Those in
/// `a` are uint8 on x86, and int8 on ARM. Needs `has_dots()`.
HWY_INLINE IntVec add_quad_products(IntVec sums, IntVec a, IntVec b) {
#if PLUMB_X86_VECTORS
  PLUMB_VNNI("vpdpbusd", sums, a, b);
#else
  asm(".arch armv8.2-a+crypto+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
      : "+w"(sums.raw)
      : "w"(a.raw), "w"(b.raw));
#endif
  return sums;
}
#endif

#if PLUMB_X86_VECTORS
/// As `add_quad_products` without VNNI, for weights whose neighbours are matched.
HWY_INLINE IntVec add_paired_products(IntVec sums, IntVec levels, IntVec weights) {
  // A tile has no register to spare for these.
  alignas(64) static constexpr std::array<int32_t, 16> kOnes = {
      0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001,
      0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001};
  IntVec products;
  asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
      : "+v"(sums.raw), "=&v"(products.raw)
      : "v"(levels.raw), "v"(weights.raw), "m"(kOnes));
  return sums;
}
#endif

#if HWY_TARGET == HWY_AVX2
/// As `add_quad_products` on any AVX2, except that the products are first added in pairs, which
/// saturate at 16 bits. So the weights must be matched: see matched_weights.h.
HWY_INLINE IntVec add_matched_products(IntVec sums, IntVec levels, const int32_t* weights) {
  IntVec products;
  asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
      : "+x"(sums.raw), "=&x"(products.raw)
      : "x"(levels.raw), "m"(*reinterpret_cast<const __m256i*>(weights)),
        "x"(_mm256_set1_epi16(1)));
  return sums;
}
#endif

/// One element in each lane.
template <typename Level>
HWY_INLINE IntVec load_levels(const Level* from) {
  return hn::PromoteTo(Ints(), hn::LoadU(hn::Rebind<Level, Ints>(), from));
}

/// The next vector of an array that has `count` elements left.
template <typename Level>
HWY_INLINE IntVec load_some_levels(const Level* from, int64_t count) {
  if (count >= kLanes) {
    return load_levels(from);
  }
  Level lanes[kLanes] = {};
  std::memcpy(lanes, from, static_cast<size_t>(count) * sizeof(Level));
  return load_levels(lanes);
}

/// Only the low 16 bits of each lane are the level. `x` is within 2^22 of zero.
HWY_INLINE IntVec rounded_level(Vec x, IntVec zero_point) {
  const Vec loses_fractions = splat(0x1.8p23F);
  return hn::Add(hn::BitCast(Ints(), hn::Add(x, loses_fractions)), zero_point);
}

/// Stores the low bits of each lane, which serves signed and unsigned types alike.
template <typename Bits>
HWY_INLINE void store_levels(IntVec levels, Bits* to) {
  const hn::Rebind<Bits, Ints> narrow;
#if HWY_TARGET == HWY_AVX3
  if constexpr (sizeof(Bits) == 1) {
    hn::StoreU(hn::Vec<decltype(narrow)>{_mm512_maskz_cvtepi32_epi8(0xFFFF, levels.raw)}, narrow,
               to);
    return;
  }
#endif
  hn::StoreU(hn::TruncateTo(narrow, hn::BitCast(Words(), levels)), narrow, to);
}

template <typename Bits>
HWY_INLINE void store_some_levels(IntVec levels, Bits* to, int64_t count) {
  if (count >= kLanes) {
    store_levels(levels, to);
    return;
  }
#if HWY_TARGET == HWY_AVX3
  if constexpr (sizeof(Bits) == 1) {
    _mm512_mask_cvtepi32_storeu_epi8(to, first_lanes(count).raw, levels.raw);
    return;
  }
#endif
  Bits lanes[kLanes];
  store_levels(levels, lanes);
  std::memcpy(to, lanes, static_cast<size_t>(count) * sizeof(Bits));
}

}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
