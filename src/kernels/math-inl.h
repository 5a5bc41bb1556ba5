// Elementary functions. Unless it says otherwise, each is within 3 units in the last place, and
// treats NaN, infinity, zero and subnormals as the C library does. The polynomials are minimax fits
// on the stated intervals.

#if defined(PLUMB_KERNELS_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLUMB_KERNELS_MATH_INL_H
#undef PLUMB_KERNELS_MATH_INL_H
#else
#define PLUMB_KERNELS_MATH_INL_H
#endif

#include <bit>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {

// Adding this leaves a small number's nearest integer in the low bits of the sum.
inline constexpr float kIntegerShift = 0x1.8p23F;

// The logarithm of 2 in two parts. The first is short, so its product with an exponent is exact.
inline constexpr float kLn2Upper = 0x1.63p-1F;
inline constexpr float kLn2Lower = -2.12194440e-4F;

/// Coefficients are given highest power first.
template <typename... Rest>
HWY_INLINE Vec polynomial(Vec x, float first, Rest... rest) {
  Vec sum = splat(first);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

/// 2^n, where `shifted` is n + 127 + kIntegerShift.
HWY_INLINE Vec power_of_two(Vec shifted) {
  return hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(Ints(), shifted)));
}

/// exp(x) / 2^(n + kLift), where n is the integer nearest to x / ln(2).
template <uint32_t kLift>
HWY_INLINE Vec exp_of_remainder(Vec x, Vec n) {
  constexpr auto kUnit = std::bit_cast<float>((127 - kLift) << 23U);
  const Vec r = hn::NegMulAdd(n, splat(kLn2Lower), hn::NegMulAdd(n, splat(kLn2Upper), x));
  return polynomial(r, 0.00138144661F * kUnit, 0.00836878084F * kUnit, 0.0416683927F * kUnit,
                    0.166665196F * kUnit, 0.49999994F * kUnit, kUnit, kUnit);
}

/// For x from -104 to 65. The power of two is lifted clear of the subnormals.
HWY_INLINE Vec exp_of_moderate(Vec x) {
  constexpr uint32_t kLift = 32;
  const Vec shift = splat(kIntegerShift + 127 + kLift);
  const Vec shifted = hn::MulAdd(x, splat(1.44269504F), shift);
  return hn::Mul(exp_of_remainder<kLift>(x, hn::Sub(shifted, shift)), power_of_two(shifted));
}

HWY_INLINE Vec exp_of_nonpositive(Vec x) {
  // Results that vanish are set aside, because computing them would take a slow subnormal path.
  const auto vanishes = hn::Lt(x, splat(-104));
  return hn::IfThenZeroElse(vanishes, exp_of_moderate(hn::IfThenZeroElse(vanishes, x)));
}

HWY_INLINE Vec exp_of(Vec x) {
  const auto vanishes = hn::Lt(x, splat(-104));
  x = at_most(hn::IfThenZeroElse(vanishes, x), splat(89));
  // One power of two cannot reach both the subnormals and infinity, so a second one takes a share.
  const Vec lift = hn::CopySign(splat(32), x);
  const Vec second = power_of_two(hn::Add(lift, splat(kIntegerShift + 127)));
  const Vec shifted = hn::MulAdd(x, splat(1.44269504F), splat(kIntegerShift + 127));
  const Vec near_one = exp_of_remainder<0>(x, hn::Sub(shifted, splat(kIntegerShift + 127)));
  const Vec result = hn::Mul(hn::Mul(near_one, power_of_two(hn::Sub(shifted, lift))), second);
  return hn::IfThenZeroElse(vanishes, result);
}

/// log(1 + f), for 1 + f between sqrt(1/2) and sqrt(2).
HWY_INLINE Vec log_near_one(Vec f) {
  const Vec s = hn::Div(f, hn::Add(f, splat(2)));
  const Vec z = hn::Mul(s, s);
  const Vec tail = hn::Mul(z, polynomial(z, 0.298721552F, 0.399775267F, 0.666667759F));
  return hn::NegMulAdd(s, hn::Sub(f, tail), f);
}

/// A positive number as 2^exponent * exp(log).
struct SplitLog {
  Vec exponent;
  Vec log;  ///< At most ln(2) / 2 from zero.
};

HWY_INLINE SplitLog split_log(Vec x) {
  const auto is_subnormal = hn::Lt(x, splat(0x1p-126F));
  const auto bits =
      hn::BitCast(Ints(), hn::IfThenElse(is_subnormal, hn::Mul(x, splat(0x1p23F)), x));
  const auto exponent = hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(Ints(), splat(0.70710678F))));
  const Vec mantissa = hn::BitCast(Floats(), hn::Sub(bits, hn::ShiftLeft<23>(exponent)));
  return {hn::Sub(hn::ConvertTo(Floats(), exponent), hn::IfThenElseZero(is_subnormal, splat(23))),
          log_near_one(hn::Sub(mantissa, splat(1)))};
}

HWY_INLINE Vec log_of(Vec x) {
  const auto [n, log] = split_log(x);
  Vec result = hn::MulAdd(n, splat(kLn2Upper), hn::MulAdd(n, splat(kLn2Lower), log));
  result = hn::IfThenElse(hn::Lt(x, splat(kInfinity)), result, x);
  result = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-kInfinity), result);
  return hn::IfThenElse(hn::Lt(x, splat(0)), hn::NaN(Floats()), result);
}

/// x^y, for a y that is no integer and at most 4 from zero. It is within 6 units in the last place.
HWY_INLINE Vec fractional_power_of(Vec x, Vec y) {
  const auto [n, log] = split_log(hn::Abs(x));
  // The upper half of y has an exact product with n, whose whole part goes into the exponent.
  const Vec upper = hn::And(y, hn::BitCast(Floats(), hn::Set(Words(), 0xFFFFF000U)));
  const Vec product = hn::Mul(n, upper);
  const Vec whole = hn::Round(product);
  const Vec fraction = hn::MulAdd(n, hn::Sub(y, upper), hn::Sub(product, whole));
  Vec result = exp_of_moderate(hn::MulAdd(y, log, hn::Mul(fraction, splat(0.69314718F))));
  const Vec total = clamp(whole, splat(-240), splat(240));
  const Vec half = hn::Round(hn::Mul(total, splat(0.5F)));
  for (const Vec part : {half, hn::Sub(total, half)}) {
    result = hn::Mul(result, power_of_two(hn::Add(part, splat(kIntegerShift + 127))));
  }
  const auto is_zero = hn::Eq(x, splat(0));
  const auto is_extreme = hn::Or(is_zero, hn::Eq(hn::Abs(x), splat(kInfinity)));
  const Vec limit = hn::IfThenElseZero(hn::Xor(is_zero, hn::Gt(y, splat(0))), splat(kInfinity));
  result = hn::IfThenElse(hn::Gt(x, splat(0)), result, hn::NaN(Floats()));
  return hn::IfThenElse(is_extreme, limit, result);
}

/// To the nearest integer, and to the even one in a tie.
HWY_INLINE Vec nearest_integer(Vec x) {
  const Vec size = hn::Abs(x);
  const Vec rounded = hn::Sub(hn::Add(size, splat(0x1p23F)), splat(0x1p23F));
  return hn::IfThenElse(hn::Lt(size, splat(0x1p23F)), hn::CopySign(rounded, x), x);
}

/// With x = r - n ln(2), exp(-x) is 2^n (p - q r) / (p + q r), where p = 120 + 12 r^2 and
/// q = 60 + r^2: that is Pade's approximant of degree 3. So one division serves it and the sigmoid.
HWY_INLINE Vec sigmoid_of(Vec x) {
  const Vec shifted = hn::MulAdd(x, splat(-1.44269504F), splat(kIntegerShift + 127));
  const Vec n = hn::Sub(shifted, splat(kIntegerShift + 127));
  const Vec r = hn::MulAdd(n, splat(kLn2Lower), hn::MulAdd(n, splat(kLn2Upper), x));
  const Vec z = hn::Mul(r, r);
  const Vec p = polynomial(z, 12, 120.0F);
  const Vec q = hn::Add(z, splat(60));
  const Vec below = hn::MulAdd(q, r, p);
  const Vec result =
      hn::Div(below, hn::MulAdd(power_of_two(shifted), hn::NegMulAdd(q, r, p), below));

  // Further out 2^n leaves the normal numbers, and the sigmoid is 1 or exp(x) to the last place.
  const auto is_far = hn::Gt(hn::BitCast(Ints(), hn::Abs(x)), hn::BitCast(Ints(), splat(80)));
  if (HWY_UNLIKELY(!hn::AllFalse(Ints(), is_far))) {
    return hn::IfThenElse(hn::RebindMask(Floats(), is_far),
                          exp_of_nonpositive(at_most(x, splat(0))), result);
  }
  return result;
}

HWY_INLINE Vec softplus_of(Vec x) {
  const Vec small = exp_of_nonpositive(hn::Or(x, splat(-0.0F)));
  const auto is_halved = hn::Gt(small, splat(0.41421356F));
  const Vec f = hn::IfThenElse(is_halved, hn::MulAdd(small, splat(0.5F), splat(-0.5F)), small);
  const Vec log = hn::Add(log_near_one(f), hn::IfThenElseZero(is_halved, splat(0.69314718F)));
  return hn::Add(at_least(x, splat(0)), log);
}

HWY_INLINE Vec tanh_of(Vec x) {
  const Vec a = at_most(hn::Abs(x), splat(10));
  const Vec z = hn::Mul(a, a);
  const Vec series =
      polynomial(z, -0.00571704376F, 0.0206505861F, -0.0537434965F, 0.133314908F, -0.333332837F);
  const Vec near_zero = hn::MulAdd(hn::Mul(series, z), a, a);
  const Vec far =
      hn::Sub(splat(1), hn::Div(splat(2), hn::Add(exp_of_moderate(hn::Add(a, a)), splat(1))));
  return hn::CopySign(hn::IfThenElse(hn::Lt(a, splat(0.625F)), near_zero, far), x);
}

HWY_INLINE Vec erf_of(Vec x) {
  const Vec a = at_most(hn::Abs(x), splat(4));
  const Vec series = polynomial(hn::Mul(a, a), -0.000566015602F, 0.00492478954F, -0.0267177075F,
                                0.112804115F, -0.376123548F, 0.128379121F);
  const Vec near_zero = hn::MulAdd(series, a, a);

  // From 1 to 4, the base-2 logarithm of 1 - erf is close to a polynomial.
  const Vec log = polynomial(hn::Sub(a, splat(1)), -0.00159632822F, 0.0128692081F, -0.0590693578F,
                             -1.21655357F, -3.80720925F, -2.66841698F);
  const Vec shifted = hn::Add(log, splat(kIntegerShift + 127));
  const Vec fraction = hn::Sub(log, hn::Sub(shifted, splat(kIntegerShift + 127)));
  const Vec near_one = polynomial(fraction, 0.00132647261F, 0.00967151299F, 0.0555073358F,
                                  0.240222424F, 0.693147004F, 1.0F);
  const Vec far = hn::NegMulAdd(near_one, power_of_two(shifted), splat(1));
  return hn::CopySign(hn::IfThenElse(hn::Lt(a, splat(1)), near_zero, far), x);
}

HWY_INLINE Vec atan_of(Vec x) {
  const Vec size = hn::Abs(x);
  const auto is_steep = hn::Gt(size, splat(1));
  const Vec t = hn::IfThenElse(is_steep, hn::Div(splat(1), size), size);
  const Vec z = hn::Mul(t, t);  // the series is for t <= 1
  const Vec series = polynomial(z, 0.00292068766F, -0.0163679104F, 0.0432118326F, -0.0755221248F,
                                0.106660038F, -0.142110556F, 0.199937731F, -0.333331525F);
  const Vec angle = hn::MulAdd(hn::Mul(series, z), t, t);
  return hn::CopySign(hn::IfThenElse(is_steep, hn::Sub(splat(1.57079633F), angle), angle), x);
}

/// The sine of `x` plus kQuarters quarter turns, which is 0 or 1.
template <int kQuarters>
HWY_INLINE Vec sine_of(Vec x) {
  const Vec shifted = hn::MulAdd(x, splat(0.636619772F), splat(kIntegerShift));
  const Vec n = hn::Sub(shifted, splat(kIntegerShift));
  Vec r = x;
  for (const float part_of_quarter : {0x1.921fb6p0F, -0x1.777a5cp-25F, -0x1.ee59dap-50F}) {
    r = fused_mul_add(n, splat(-part_of_quarter), r);
  }
  const Vec z = hn::Mul(r, r);  // both series are for |r| <= pi / 4
  const Vec sine =
      hn::MulAdd(hn::Mul(polynomial(z, -1.95152959e-4F, 8.33216087e-3F, -0.166666546F), z), r, r);
  const Vec cosine = polynomial(z, 2.44331571e-5F, -1.38873163e-3F, 0.0416666457F, -0.5F, 1.0F);
  const auto quarter = hn::Add(hn::BitCast(Ints(), shifted), hn::Set(Ints(), kQuarters));
  const auto is_odd = hn::RebindMask(Floats(), hn::TestBit(quarter, hn::Set(Ints(), 1)));
  const Vec sign = hn::And(hn::BitCast(Floats(), hn::ShiftLeft<30>(quarter)), splat(-0.0F));
  Vec result = hn::Xor(hn::IfThenElse(is_odd, cosine, sine), sign);
  if constexpr (kQuarters == 0) {
    result = hn::IfThenElse(hn::Eq(x, splat(0)), x, result);
  }

  // Further out, three floats no longer hold enough of pi.
  const auto is_far = hn::Gt(hn::Abs(x), splat(0x1p15F));
  if (HWY_UNLIKELY(!hn::AllFalse(Floats(), is_far))) {
    float lanes[kLanes];
    store(x, lanes);
    for (float& lane : lanes) {
      lane = kQuarters == 0 ? std::sin(lane) : std::cos(lane);
    }
    result = hn::IfThenElse(is_far, load(lanes), result);
  }
  return result;
}

}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
