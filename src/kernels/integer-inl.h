// What the integer kernels share, and the only place that knows their special instructions.

#if defined(PLUMB_KERNELS_INTEGER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLUMB_KERNELS_INTEGER_INL_H
#undef PLUMB_KERNELS_INTEGER_INL_H
#else
#define PLUMB_KERNELS_INTEGER_INL_H
#endif

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {

using IntVec = hn::Vec<Ints>;

/// Whether this target has the VNNI forms below, and this processor can run them.
inline bool has_vnni() {
#if HWY_TARGET == HWY_AVX3
  return __builtin_cpu_supports("avx512vnni");
#else
  return false;
#endif
}

/// Each lane of `sums` gains the two products of the int16 halves of `a` and `b`. Nothing
/// saturates, unlike x86's product of bytes (pmaddubsw), which the kernels never use.
///
/// These are assembly because Highway 1.0 lacks VNNI, and because GCC otherwise reorders a tile's
/// products until its sums no longer fit the registers.
template <bool kVnni>
HWY_INLINE IntVec add_pair_products(IntVec sums, IntVec a, IntVec b) {
#if PLUMB_X86_VECTORS
  if constexpr (kVnni) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
  } else {
    IntVec products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sums.raw), "=&v"(products.raw)
        : "v"(a.raw), "v"(b.raw));
  }
  return sums;
#else
  const auto lower = [](IntVec x) { return hn::ShiftRight<16>(hn::ShiftLeft<16>(x)); };
  return hn::Add(sums, hn::Add(hn::Mul(lower(a), lower(b)),
                               hn::Mul(hn::ShiftRight<16>(a), hn::ShiftRight<16>(b))));
#endif
}

#if HWY_TARGET == HWY_AVX3
/// Each lane of `sums` gains the four products of the uint8 in `a` and the int8 in `b`. Needs VNNI.
HWY_INLINE IntVec add_quad_products(IntVec sums, IntVec a, IntVec b) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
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
