// 8-bit floats in vectors, by the rules of tensor/low_bits.h.

#if defined(PLUMB_KERNELS_FLOAT8_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLUMB_KERNELS_FLOAT8_INL_H
#undef PLUMB_KERNELS_FLOAT8_INL_H
#else
#define PLUMB_KERNELS_FLOAT8_INL_H
#endif

#include <type_traits>

#include "kernels/vector-inl.h"
#include "tensor/low_bits.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {

template <typename Format>
struct Float8Layout {
  static constexpr bool kIsE4M3 = std::is_same_v<Format, Float8E4M3>;
  static constexpr int kFractionBits = kIsE4M3 ? 3 : 2;
  static constexpr int kDroppedBits = 23 - kFractionBits;
  static constexpr int32_t kExponentShift = (127 - (kIsE4M3 ? 7 : 15)) << 23;
  static constexpr float kLargest = kIsE4M3 ? 448 : 57344;
  static constexpr float kSmallestNormal = kIsE4M3 ? 0x1p-6F : 0x1p-14F;
  static constexpr float kSmallest = kSmallestNormal / (1 << kFractionBits);
  static constexpr int32_t kNaN = 0x7F;
};

/// The nearest value of the format, with saturation. NaN stays.
template <typename Format>
HWY_INLINE Vec round_to_float8(Vec x) {
  using Layout = Float8Layout<Format>;
  // Adding a number that is so many times as large pushes out the bits that the format lacks.
  const Vec magnitude = at_most(hn::Abs(x), splat(Layout::kLargest));
  const Vec power = at_least(hn::And(magnitude, splat(kInfinity)), splat(Layout::kSmallestNormal));
  const Vec large = hn::Mul(power, splat(1 << Layout::kDroppedBits));
  return hn::CopySign(hn::Sub(hn::Add(magnitude, large), large), x);
}

/// The bits of a result of `round_to_float8`.
template <typename Format>
HWY_INLINE hn::Vec<Ints> float8_bits(Vec x) {
  using Layout = Float8Layout<Format>;
  const Ints ints;
  const Vec magnitude = hn::Abs(x);
  const auto normal = hn::ShiftRight<Layout::kDroppedBits>(
      hn::Sub(hn::BitCast(ints, magnitude), hn::Set(ints, Layout::kExponentShift)));
  // Floats near this one are as far apart as the subnormals, so the low bits count those.
  const Vec counter = splat(Layout::kSmallest * 0x1p23F);
  const auto subnormal =
      hn::Sub(hn::BitCast(ints, hn::Add(magnitude, counter)), hn::BitCast(ints, counter));
  const auto is_subnormal = hn::RebindMask(ints, hn::Lt(magnitude, splat(Layout::kSmallestNormal)));
  const auto sign = hn::And(hn::ShiftRight<24>(hn::BitCast(ints, x)), hn::Set(ints, 0x80));
  // The exponent of NaN is beyond every other.
  return hn::Or(
      sign, hn::Min(hn::IfThenElse(is_subnormal, subnormal, normal), hn::Set(ints, Layout::kNaN)));
}

template <typename Format>
HWY_INLINE Vec float8_value(hn::Vec<Ints> bits) {
  using Layout = Float8Layout<Format>;
  const Ints ints;
  const auto magnitude = hn::And(bits, hn::Set(ints, 0x7F));
  const Vec code = hn::ConvertTo(Floats(), magnitude);
  Vec value = hn::BitCast(Floats(), hn::Add(hn::ShiftLeft<Layout::kDroppedBits>(magnitude),
                                            hn::Set(ints, Layout::kExponentShift)));
  value = hn::IfThenElse(hn::Lt(code, splat(1 << Layout::kFractionBits)),
                         hn::Mul(code, splat(Layout::kSmallest)), value);
  Vec beyond = hn::NaN(Floats());
  if constexpr (!Layout::kIsE4M3) {
    beyond = hn::IfThenElse(hn::Eq(code, splat(0x7C)), splat(kInfinity), beyond);
  }
  value = hn::IfThenElse(hn::Gt(value, splat(Layout::kLargest)), beyond, value);
  return hn::CopySign(value, hn::BitCast(Floats(), hn::ShiftLeft<24>(bits)));
}

}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
