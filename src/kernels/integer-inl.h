// What the integer kernels share, and the only place that knows their special instructions.

#if defined(PLUMB_KERNELS_INTEGER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLUMB_KERNELS_INTEGER_INL_H
#undef PLUMB_KERNELS_INTEGER_INL_H
#else
#define PLUMB_KERNELS_INTEGER_INL_H
#endif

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

/// The same, where `b` is read only once. On x86 that saves an instruction.
HWY_INLINE IntVec add_pair_products(IntVec sums, IntVec a, const int32_t* b) {
#if PLUMB_X86_VECTORS
  IntVec products;
  asm("vpmaddwd %2, %1, %0"
      : "=v"(products.raw)
      : "v"(a.raw), "m"(*reinterpret_cast<const decltype(a.raw)*>(b)));
  return hn::Add(sums, products);
#else
  return add_pair_products<false>(sums, a, hn::LoadU(Ints(), b));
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

/// Rounds up to four vectors of steps from a zero point, and stores them as 8-bit levels, which
/// they must fit. Narrowing several vectors together takes far fewer shuffles than one at a time.
class ByteWriter {
 public:
  HWY_INLINE ByteWriter(int32_t zero_point, bool is_signed)
      : zero_point_(zero_point), sign_(is_signed ? 0x80 : 0) {}

  template <int kCount>
  HWY_INLINE void write(const Vec (&steps)[kCount], uint8_t* to, int64_t count) const {
#if PLUMB_REAL_VECTORS
    const hn::Repartition<uint8_t, Ints> bytes;
    const auto lower = packed_pair(steps[0], steps[1 % kCount]);
    const auto upper = kCount > 2 ? packed_pair(steps[2 % kCount], steps[3 % kCount]) : lower;
    const auto levels = hn::Xor(packed_bytes(lower, upper), hn::Set(bytes, sign_));
#if HWY_TARGET == HWY_AVX3 && !HWY_IS_ASAN
    // A store wider than it need be would often straddle two cache lines.
    if constexpr (kCount == 1) {
      store_first_bytes(hn::LowerHalf(hn::LowerHalf(levels)), to, count);
    } else if constexpr (kCount == 2) {
      store_first_bytes(hn::LowerHalf(levels), to, count);
    } else {
      store_first_bytes(levels, to, count);
    }
#else
    uint8_t lanes[4 * kLanes];
    hn::StoreU(levels, bytes, lanes);
    if (count == kCount * kLanes) {
      std::memcpy(to, lanes, kCount * kLanes);
    } else {
      for (int64_t i = 0; i < count; ++i) {
        to[i] = lanes[i];
      }
    }
#endif
#else
    for (int i = 0; i < kCount && i * kLanes < count; ++i) {
      store_some_levels(rounded_level(steps[i], hn::Set(Ints(), zero_point_)), to + i * kLanes,
                        count - i * kLanes);
    }
#endif
  }

#if PLUMB_REAL_VECTORS
  /// Stores two vectors that take turns, four lanes at a time.
  HWY_INLINE void write_alternating(Vec first, Vec second, uint8_t* to) const {
    const hn::Rebind<uint8_t, hn::DFromV<Shorts>> bytes;
    const auto levels = hn::DemoteTo(bytes, packed_pair(first, second));
    hn::StoreU(hn::Xor(levels, hn::Set(bytes, sign_)), bytes, to);
  }
#endif

 private:
#if PLUMB_REAL_VECTORS
  using Shorts = hn::Vec<hn::Repartition<int16_t, Ints>>;
  using Bytes = hn::Vec<hn::Repartition<uint8_t, Ints>>;

  template <typename SomeBytes>
  static HWY_INLINE void store_first_bytes(SomeBytes levels, uint8_t* to, int64_t count) {
    const hn::DFromV<SomeBytes> tag;
    hn::BlendedStore(levels, hn::FirstN(tag, static_cast<size_t>(count)), tag, to);
  }

  /// As unsigned levels, mixed within each 128-bit block.
  HWY_INLINE Shorts packed_pair(Vec a, Vec b) const {
#if HWY_TARGET == HWY_AVX3
    const Shorts steps{_mm512_packs_epi32(_mm512_maskz_cvtps_epi32(0xFFFF, a.raw),
                                          _mm512_maskz_cvtps_epi32(0xFFFF, b.raw))};
#elif HWY_TARGET == HWY_AVX2
    const Shorts steps{_mm256_packs_epi32(_mm256_cvtps_epi32(a.raw), _mm256_cvtps_epi32(b.raw))};
#else
    const Shorts steps(vmovn_high_s32(vmovn_s32(vcvtnq_s32_f32(a.raw)), vcvtnq_s32_f32(b.raw)));
#endif
    return hn::Add(steps, hn::Set(hn::DFromV<Shorts>(), static_cast<int16_t>(zero_point_ + sign_)));
  }

  /// In order again.
  static HWY_INLINE Bytes packed_bytes(Shorts lower, Shorts upper) {
#if HWY_TARGET == HWY_AVX3
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return {
        _mm512_maskz_permutexvar_epi32(0xFFFF, order, _mm512_packus_epi16(lower.raw, upper.raw))};
#elif HWY_TARGET == HWY_AVX2
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    return {_mm256_permutevar8x32_epi32(_mm256_packus_epi16(lower.raw, upper.raw), order)};
#else
    return Bytes(vqmovun_high_s16(vqmovun_s16(lower.raw), upper.raw));
#endif
  }
#endif

  int32_t zero_point_;
  [[maybe_unused]] uint8_t sign_;
};

}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
