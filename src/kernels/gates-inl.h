// The compound instructions, on one vector. Interpreted and compiled programs share them.

#if defined(PLUMB_KERNELS_GATES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLUMB_KERNELS_GATES_INL_H
#undef PLUMB_KERNELS_GATES_INL_H
#else
#define PLUMB_KERNELS_GATES_INL_H
#endif

#include "kernels/math-inl.h"
#include "kernels/pointwise_program.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {

/// The correctly rounded quotient, barring overflow and underflow. One correction by the exact
/// remainder gives it, in a fraction of the time that a division takes.
HWY_INLINE Vec quotient(Vec x, Vec divisor, [[maybe_unused]] Vec reciprocal) {
#if PLUMB_X86_VECTORS
  const Vec estimate = hn::Mul(x, reciprocal);
  return hn::MulAdd(hn::NegMulAdd(estimate, divisor, x), reciprocal, estimate);
#else
  return hn::Div(x, divisor);
#endif
}

/// Measures values in steps of a LevelMap, from its zero point and within its levels. NaN is zero.
class StepCounter {
 public:
  HWY_INLINE explicit StepCounter(const LevelMap& levels)
      : scale_(splat(levels.scale)),
        reciprocal_(splat(1 / levels.scale)),
        low_(splat((levels.lowest - levels.zero_point) * levels.scale)),
        high_(splat((levels.highest - levels.zero_point) * levels.scale)) {}

  HWY_INLINE Vec steps(Vec x) const {
    return quotient(hn::IfThenElseZero(hn::Eq(x, x), clamp(x, low_, high_)), scale_, reciprocal_);
  }

  /// The value of the nearest level.
  HWY_INLINE Vec rounded(Vec x) const {
    return hn::Mul(hn::Sub(hn::Add(steps(x), splat(kIntegerShift)), splat(kIntegerShift)), scale_);
  }

 private:
  Vec scale_;
  Vec reciprocal_;
  Vec low_;
  Vec high_;
};

/// As a Gate says, for Erf, Tanh or Sigmoid.
template <Opcode kFunction>
HWY_INLINE Vec gated(const Gate& gate, Vec x, Vec value) {
  x = gate.divides ? hn::Div(x, splat(gate.inner)) : hn::Mul(x, splat(gate.inner));
  if constexpr (kFunction == Opcode::Sigmoid) {
    return hn::Mul(sigmoid_of(x), value);
  } else {
    x = kFunction == Opcode::Erf ? erf_of(x) : tanh_of(x);
    x = hn::Mul(hn::Add(x, splat(gate.offset)), splat(gate.height));
    return hn::Mul(hn::Mul(x, hn::Mul(value, splat(gate.weight))), splat(gate.outer));
  }
}

}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
