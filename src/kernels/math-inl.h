// Elementary functions. Each is within 3 units in the last place, and treats NaN, infinity, zero
// and subnormals as the C library does. The polynomials are minimax fits on the stated intervals.

#if defined(PLUMB_KERNELS_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLUMB_KERNELS_MATH_INL_H
#undef PLUMB_KERNELS_MATH_INL_H
#else
#define PLUMB_KERNELS_MATH_INL_H
#endif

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

HWY_INLINE Vec power_of_two(hn::Vec<Ints> exponent) {
  return hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::Add(exponent, hn::Set(Ints(), 127))));
}

HWY_INLINE hn::Vec<Ints> shifted_integer(Vec shifted) {
  return hn::Sub(hn::BitCast(Ints(), shifted), hn::BitCast(Ints(), splat(kIntegerShift)));
}

HWY_INLINE Vec exp_of(Vec x) {
  // Results that vanish are set aside, because computing them would take a slow subnormal path.
  const auto vanishes = hn::Lt(x, splat(-104));
  x = at_most(hn::IfThenZeroElse(vanishes, x), splat(89));
  const Vec shifted = hn::MulAdd(x, splat(1.44269504F), splat(kIntegerShift));
  const Vec n = hn::Sub(shifted, splat(kIntegerShift));
  const Vec r = hn::NegMulAdd(n, splat(kLn2Lower), hn::NegMulAdd(n, splat(kLn2Upper), x));
  const Vec near_one = polynomial(r, 0.00138144661F, 0.00836878084F, 0.0416683927F, 0.166665196F,
                                  0.49999994F, 1.0F, 1.0F);  // for |r| <= ln(2) / 2
  // Two factors, since one power of two cannot reach the subnormals or infinity.
  const auto exponent = shifted_integer(shifted);
  const auto half = hn::ShiftRight<1>(exponent);
  const Vec result =
      hn::Mul(hn::Mul(near_one, power_of_two(half)), power_of_two(hn::Sub(exponent, half)));
  return hn::IfThenZeroElse(vanishes, result);
}

/// log(1 + f), for 1 + f between sqrt(1/2) and sqrt(2).
HWY_INLINE Vec log_near_one(Vec f) {
  const Vec s = hn::Div(f, hn::Add(f, splat(2)));
  const Vec z = hn::Mul(s, s);
  const Vec tail = hn::Mul(z, polynomial(z, 0.298721552F, 0.399775267F, 0.666667759F));
  return hn::NegMulAdd(s, hn::Sub(f, tail), f);
}

HWY_INLINE Vec log_of(Vec x) {
  const auto is_subnormal = hn::Lt(x, splat(0x1p-126F));
  const auto bits =
      hn::BitCast(Ints(), hn::IfThenElse(is_subnormal, hn::Mul(x, splat(0x1p23F)), x));
  const auto exponent = hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(Ints(), splat(0.70710678F))));
  const Vec mantissa = hn::BitCast(Floats(), hn::Sub(bits, hn::ShiftLeft<23>(exponent)));
  const Vec n =
      hn::Sub(hn::ConvertTo(Floats(), exponent), hn::IfThenElseZero(is_subnormal, splat(23)));
  const Vec small = hn::MulAdd(n, splat(kLn2Lower), log_near_one(hn::Sub(mantissa, splat(1))));
  Vec result = hn::MulAdd(n, splat(kLn2Upper), small);
  result = hn::IfThenElse(hn::Lt(x, splat(kInfinity)), result, x);
  result = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-kInfinity), result);
  return hn::IfThenElse(hn::Lt(x, splat(0)), hn::NaN(Floats()), result);
}

HWY_INLINE Vec sigmoid_of(Vec x) {
  const Vec small = exp_of(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, splat(0)), small, splat(1)), hn::Add(small, splat(1)));
}

HWY_INLINE Vec softplus_of(Vec x) {
  const Vec small = exp_of(hn::Neg(hn::Abs(x)));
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
  const Vec far = hn::Sub(splat(1), hn::Div(splat(2), hn::Add(exp_of(hn::Add(a, a)), splat(1))));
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
  const Vec shifted = hn::Add(log, splat(kIntegerShift));
  const Vec fraction = hn::Sub(log, hn::Sub(shifted, splat(kIntegerShift)));
  const Vec near_one = polynomial(fraction, 0.00132647261F, 0.00967151299F, 0.0555073358F,
                                  0.240222424F, 0.693147004F, 1.0F);
  const Vec far = hn::NegMulAdd(near_one, power_of_two(shifted_integer(shifted)), splat(1));
  return hn::CopySign(hn::IfThenElse(hn::Lt(a, splat(1)), near_zero, far), x);
}

}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
