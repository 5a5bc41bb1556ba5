#include "kernels/statistics.h"

#include "kernels/highway_config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/statistics.cc"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

using Doubles = hn::ScalableTag<double>;
using WideVec = hn::Vec<Doubles>;

/// A vector of floats, as doubles.
struct Widened {
  WideVec lower;
  WideVec upper;
};

HWY_INLINE Widened widen(Vec x) {
#if HWY_TARGET == HWY_SCALAR
  return {hn::PromoteTo(Doubles(), x), hn::Zero(Doubles())};
#else
  const hn::Half<Floats> half;
  return {hn::PromoteTo(Doubles(), hn::LowerHalf(half, x)),
          hn::PromoteTo(Doubles(), hn::UpperHalf(half, x))};
#endif
}

HWY_INLINE void add_squares(const Widened& x, Widened& sum) {
  sum.lower = hn::MulAdd(x.lower, x.lower, sum.lower);
  sum.upper = hn::MulAdd(x.upper, x.upper, sum.upper);
}

HWY_INLINE double total(const Widened& sum) {
  return hn::GetLane(hn::SumOfLanes(Doubles(), hn::Add(sum.lower, sum.upper)));
}

HWY_INLINE hn::Mask<Floats> is_finite(Vec x) {
  return hn::Lt(hn::Abs(x), splat(kInfinity));
}

HWY_INLINE int64_t count_of(hn::Mask<Floats> mask) {
  return static_cast<int64_t>(hn::CountTrue(Floats(), mask));
}

ValueSummary summarize_all(const float* values, int64_t count) {
  ValueSummary summary;
  Vec min = splat(kInfinity);
  Vec max = splat(-kInfinity);
  Vec smallest = splat(kInfinity);
  Widened squares = widen(splat(0));
  for (int64_t i = 0; i < count; i += kLanes) {
    Vec x = load_some(values + i, count - i);
    auto counts = is_finite(x);
    if (HWY_UNLIKELY(count - i < kLanes || !hn::AllTrue(Floats(), counts))) {
      const int64_t nans = count_of(hn::IsNaN(x));
      summary.nans += nans;
      summary.infinities += kLanes - count_of(counts) - nans;
      counts = hn::And(counts, first_lanes(HWY_MIN(count - i, kLanes)));
      x = hn::IfThenElseZero(counts, x);
    }
    min = hn::IfThenElse(counts, hn::Min(min, x), min);
    max = hn::IfThenElse(counts, hn::Max(max, x), max);
    smallest = hn::IfThenElse(hn::Eq(x, splat(0)), smallest, hn::Min(smallest, hn::Abs(x)));
    add_squares(widen(x), squares);
  }
  summary.min = hn::GetLane(hn::MinOfLanes(Floats(), min));
  summary.max = hn::GetLane(hn::MaxOfLanes(Floats(), max));
  summary.smallest_magnitude = hn::GetLane(hn::MinOfLanes(Floats(), smallest));
  summary.sum_of_squares = total(squares);
  return summary;
}

ErrorSums compare_all(const float* expected, const float* actual, int64_t count) {
  ErrorSums sums;
  Widened signal = widen(splat(0));
  Widened noise = signal;
  for (int64_t i = 0; i < count; i += kLanes) {
    Vec wanted = load_some(expected + i, count - i);
    Vec found = load_some(actual + i, count - i);
    const auto both = hn::And(is_finite(wanted), is_finite(found));
    if (HWY_UNLIKELY(!hn::AllTrue(Floats(), both))) {
      const auto same = hn::Or(hn::Eq(wanted, found), hn::And(hn::IsNaN(wanted), hn::IsNaN(found)));
      sums.new_non_finite += count_of(hn::AndNot(both, is_finite(wanted)));
      sums.changed_non_finite += kLanes - count_of(hn::Or(is_finite(wanted), same));
      wanted = hn::IfThenElseZero(both, wanted);
      found = hn::IfThenElseZero(both, found);
    }
    const Widened a = widen(wanted);
    const Widened b = widen(found);
    add_squares(a, signal);
    add_squares({hn::Sub(a.lower, b.lower), hn::Sub(a.upper, b.upper)}, noise);
  }
  sums.signal = total(signal);
  sums.noise = total(noise);
  return sums;
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(summarize_all);
HWY_EXPORT(compare_all);

ValueSummary summarize(const float* values, size_t count) {
  return HWY_DYNAMIC_DISPATCH(summarize_all)(values, static_cast<int64_t>(count));
}

ErrorSums compare(const float* expected, const float* actual, size_t count) {
  return HWY_DYNAMIC_DISPATCH(compare_all)(expected, actual, static_cast<int64_t>(count));
}

}  // namespace plumb
#endif
