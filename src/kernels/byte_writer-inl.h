// The end of a requantization to 8 bits, for results that are still in registers.

#if defined(PLUMB_KERNELS_BYTE_WRITER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLUMB_KERNELS_BYTE_WRITER_INL_H
#undef PLUMB_KERNELS_BYTE_WRITER_INL_H
#else
#define PLUMB_KERNELS_BYTE_WRITER_INL_H
#endif

#include <algorithm>

#include "kernels/integer-inl.h"
#include "tensor/dtype.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {

#if PLUMB_REAL_VECTORS

/// Rounds up to four vectors of steps from a zero point, bounds them and stores them as levels. The
/// steps must fit int32. Bounds are whole numbers, so they may wait until after the rounding, when
/// one instruction applies them to all the vectors.
///
/// With `kAlternates`, there are two vectors, and they take turns four lanes at a time.
template <int kCount, bool kAlternates = false>
class ByteWriter {
 public:
  ByteWriter() = default;

  HWY_INLINE ByteWriter(DType dtype, int32_t zero_point, float floor,
                        const Vec (&ceilings)[kCount]) {
    // Until they are stored, the levels are unsigned.
    const int32_t sign = dtype == DType::Int8 ? 0x80 : 0;
    sign_ = hn::Set(Bytes(), static_cast<uint8_t>(sign));
    zero_point_ = hn::Set(Shorts(), static_cast<int16_t>(zero_point + sign));
    floor_ =
        hn::Set(Bytes(), static_cast<uint8_t>(static_cast<int32_t>(floor) + zero_point + sign));
    ceilings_ = saturated(ceilings);
  }

  /// Stores the first `count` levels.
  HWY_INLINE void write(const Vec (&steps)[kCount], uint8_t* to, int64_t count) const {
    const ByteVec levels = hn::Xor(hn::Min(hn::Max(saturated(steps), floor_), ceilings_), sign_);
    if (HWY_LIKELY(count == kCount * kLanes)) {
      store_all(levels, to);
      return;
    }
#if HWY_TARGET == HWY_AVX3 && !HWY_IS_ASAN
    hn::BlendedStore(levels, hn::FirstN(Bytes(), static_cast<size_t>(count)), Bytes(), to);
#else
    uint8_t lanes[4 * kLanes];
    hn::StoreU(levels, Bytes(), lanes);
    std::memcpy(to, lanes, static_cast<size_t>(count));
#endif
  }

 private:
  using Shorts = hn::Repartition<int16_t, Ints>;
  using ShortVec = hn::Vec<Shorts>;
  using Bytes =
      std::conditional_t<kAlternates, hn::Rebind<uint8_t, Shorts>, hn::Repartition<uint8_t, Ints>>;
  using ByteVec = hn::Vec<Bytes>;

  static HWY_INLINE void store_all(ByteVec levels, uint8_t* to) {
    const hn::Half<Bytes> half;
    const hn::Half<hn::Half<Bytes>> quarter;
    if constexpr (kCount == 4 || kAlternates) {
      hn::StoreU(levels, Bytes(), to);
    } else if constexpr (kCount == 1) {
      hn::StoreU(hn::LowerHalf(hn::LowerHalf(levels)), quarter, to);
    } else {
      hn::StoreU(hn::LowerHalf(levels), half, to);
    }
    if constexpr (kCount == 3) {
      hn::StoreU(hn::LowerHalf(hn::UpperHalf(half, levels)), quarter, to + 2 * kLanes);
    }
  }

  HWY_INLINE ByteVec saturated(const Vec (&steps)[kCount]) const {
    const ShortVec lower = alternated(steps[0], steps[1 % kCount]);
    if constexpr (kAlternates) {
      return hn::DemoteTo(Bytes(), lower);
    } else {
      return in_order(lower, kCount > 2 ? alternated(steps[2 % kCount], steps[3 % kCount]) : lower);
    }
  }

  HWY_INLINE ShortVec alternated(Vec a, Vec b) const {
#if HWY_TARGET == HWY_AVX3
    const ShortVec steps{_mm512_packs_epi32(_mm512_maskz_cvtps_epi32(0xFFFF, a.raw),
                                            _mm512_maskz_cvtps_epi32(0xFFFF, b.raw))};
#elif HWY_TARGET == HWY_AVX2
    const ShortVec steps{_mm256_packs_epi32(_mm256_cvtps_epi32(a.raw), _mm256_cvtps_epi32(b.raw))};
#else
    const ShortVec steps(vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(a.raw)), vcvtnq_s32_f32(b.raw)));
#endif
    return hn::SaturatedAdd(steps, zero_point_);
  }

  static HWY_INLINE auto in_order(ShortVec lower, ShortVec upper) {
    using Whole = hn::Vec<hn::Repartition<uint8_t, Ints>>;
#if HWY_TARGET == HWY_AVX3
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return Whole{
        _mm512_maskz_permutexvar_epi32(0xFFFF, order, _mm512_packus_epi16(lower.raw, upper.raw))};
#elif HWY_TARGET == HWY_AVX2
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    return Whole{_mm256_permutevar8x32_epi32(_mm256_packus_epi16(lower.raw, upper.raw), order)};
#else
    return Whole(vqmovun_high_s16(vqmovun_s16(lower.raw), upper.raw));
#endif
  }

  ShortVec zero_point_;
  ByteVec floor_;
  ByteVec ceilings_;
  ByteVec sign_;
};

#else

/// The same in the portable form, as the definition has it.
template <int kCount>
class ByteWriter {
 public:
  ByteWriter() = default;

  HWY_INLINE ByteWriter(DType /*dtype*/, int32_t zero_point, float floor,
                        const Vec (&ceilings)[kCount])
      : zero_point_(zero_point), floor_(floor) {
    std::copy_n(ceilings, kCount, ceilings_);
  }

  HWY_INLINE void write(const Vec (&steps)[kCount], uint8_t* to, int64_t count) const {
    for (int i = 0; i < kCount && i * kLanes < count; ++i) {
      const Vec bounded = clamp(steps[i], splat(floor_), ceilings_[i]);
      store_some_levels(rounded_level(bounded, hn::Set(Ints(), zero_point_)), to + i * kLanes,
                        count - i * kLanes);
    }
  }

 private:
  int32_t zero_point_;
  float floor_;
  Vec ceilings_[kCount];
};

#endif

}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
