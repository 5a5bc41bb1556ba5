// What all kernels share: the vector type, partial vectors, and the operations in which Highway's
// own treatment of NaN, infinity or rounding differs between targets.

#if defined(PLUMB_KERNELS_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLUMB_KERNELS_VECTOR_INL_H
#undef PLUMB_KERNELS_VECTOR_INL_H
#else
#define PLUMB_KERNELS_VECTOR_INL_H
#endif

#include "kernels/highway_config.h"

#include <hwy/highway.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#undef PLUMB_X86_VECTORS
#define PLUMB_X86_VECTORS (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3)

// Arrays of vectors stay in registers only if the loops over them are unrolled.
#define PLUMB_UNROLL _Pragma("GCC unroll 32")

// A lambda that takes or returns vectors.
#define PLUMB_INLINE_LAMBDA __attribute__((always_inline)) HWY_ATTR

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Ints = hn::RebindToSigned<Floats>;
using Words = hn::RebindToUnsigned<Floats>;
using Vec = hn::Vec<Floats>;

inline constexpr int64_t kLanes = hn::MaxLanes(Floats());
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vec splat(float value) {
  return hn::Set(Floats(), value);
}

HWY_INLINE Vec load(const float* from) {
  return hn::LoadU(Floats(), from);
}

HWY_INLINE void store(Vec value, float* to) {
  hn::StoreU(value, Floats(), to);
}

HWY_INLINE auto first_lanes(int64_t count) {
  return hn::FirstN(Floats(), static_cast<size_t>(count));
}

/// `count` elements, which is at most a vector, then zeros. It touches no memory beyond them.
HWY_INLINE Vec load_first(const float* from, int64_t count) {
#if PLUMB_X86_VECTORS && !HWY_IS_ASAN
  return hn::MaskedLoad(first_lanes(count), Floats(), from);
#else
  float lanes[kLanes] = {};
  std::memcpy(lanes, from, static_cast<size_t>(count) * sizeof(float));
  return load(lanes);
#endif
}

HWY_INLINE void store_first(Vec value, float* to, int64_t count) {
#if PLUMB_X86_VECTORS && !HWY_IS_ASAN
  hn::BlendedStore(value, first_lanes(count), Floats(), to);
#else
  float lanes[kLanes];
  store(value, lanes);
  std::memcpy(to, lanes, static_cast<size_t>(count) * sizeof(float));
#endif
}

/// The next vector of an array that has `count` elements left.
HWY_INLINE Vec load_some(const float* from, int64_t count) {
  return kLanes == 1 || count >= kLanes ? load(from) : load_first(from, count);
}

HWY_INLINE void store_some(Vec value, float* to, int64_t count) {
  if (kLanes == 1 || count >= kLanes) {
    store(value, to);
  } else {
    store_first(value, to, count);
  }
}

/// `a * b + c`, rounded once even on a target whose own MulAdd rounds twice.
HWY_INLINE Vec fused_mul_add(Vec a, Vec b, Vec c) {
#if PLUMB_X86_VECTORS || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)
  return hn::MulAdd(a, b, c);
#else
  float lanes[3][kLanes];
  store(a, lanes[0]);
  store(b, lanes[1]);
  store(c, lanes[2]);
  for (int64_t i = 0; i < kLanes; ++i) {
    lanes[0][i] = std::fma(lanes[0][i], lanes[1][i], lanes[2][i]);
  }
  return load(lanes[0]);
#endif
}

HWY_INLINE float sum_of_lanes(Vec value) {
  return hn::GetLane(hn::SumOfLanes(Floats(), value));
}

/// `x < bound ? bound : x`, so a NaN in `x` stays. That is exactly what x86's instruction does.
HWY_INLINE Vec at_least(Vec x, Vec bound) {
#if PLUMB_X86_VECTORS
  return hn::Max(bound, x);
#else
  return hn::IfThenElse(hn::Lt(x, bound), bound, x);
#endif
}

HWY_INLINE Vec at_most(Vec x, Vec bound) {
#if PLUMB_X86_VECTORS
  return hn::Min(bound, x);
#else
  return hn::IfThenElse(hn::Gt(x, bound), bound, x);
#endif
}

HWY_INLINE Vec clamp(Vec x, Vec low, Vec high) {
  return at_most(at_least(x, low), high);
}

/// NaN if either is.
HWY_INLINE Vec maximum(Vec a, Vec b) {
  return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b));
}

HWY_INLINE Vec minimum(Vec a, Vec b) {
  return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b));
}

/// Halves, with a zero of the same sign for each that is subnormal.
HWY_INLINE Vec without_subnormals(Vec x) {
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0x1p-14F)), hn::And(x, splat(-0.0F)), x);
}

HWY_INLINE Vec round_to_half(Vec x) {
#if PLUMB_X86_VECTORS
  return hn::PromoteTo(Floats(), hn::DemoteTo(hn::Rebind<hwy::float16_t, Floats>(), x));
#else
  // Adding a number 2^13 times as large pushes out the 13 bits that a half lacks.
  const Vec magnitude = hn::Abs(x);
  const Vec power = clamp(hn::And(x, splat(kInfinity)), splat(0x1p-14F), splat(0x1p16F));
  const Vec large = hn::Mul(power, splat(0x1p13F));
  const Vec rounded = hn::Sub(hn::Add(magnitude, large), large);
  return hn::CopySign(hn::IfThenElse(hn::Gt(rounded, splat(65504)), splat(kInfinity), rounded), x);
#endif
}

HWY_INLINE Vec round_to_bfloat(Vec x) {
  const Words words;
  const auto bits = hn::BitCast(words, x);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
  const Vec rounded = hn::BitCast(Floats(), hn::Add(hn::Add(bits, odd), hn::Set(words, 0x7FFF)));
  const Vec quiet_nan = hn::BitCast(Floats(), hn::Or(bits, hn::Set(words, 0x400000)));
  return hn::And(hn::IfThenElse(hn::IsNaN(x), quiet_nan, rounded),
                 hn::BitCast(Floats(), hn::Set(words, 0xFFFF0000U)));
}

}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
