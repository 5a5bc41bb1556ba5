#include "kernels/statistics.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "kernels/highway_config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/statistics.cc"
#include <hwy/foreach_target.h>

#include "kernels/extremes-inl.h"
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

ValueSummary summarize_any(const float* values, int64_t count) {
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
  summary.min = least_lane(min);
  summary.max = greatest_lane(max);
  summary.smallest_magnitude = least_lane(smallest);
  summary.sum_of_squares = total(squares);
  return summary;
}

ErrorSums compare_any(const float* expected, const float* actual, int64_t count) {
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

/// Converted straight from memory, which spares the shuffle that halves a vector.
HWY_INLINE Widened load_widened(const float* from) {
#if HWY_TARGET == HWY_SCALAR
  return widen(load(from));
#else
  const hn::Half<Floats> half;
  return {hn::PromoteTo(Doubles(), hn::LoadU(half, from)),
          hn::PromoteTo(Doubles(), hn::LoadU(half, from + kLanes / 2))};
#endif
}

/// Takes whole vectors, and tests no element: a NaN or an infinity shows in the sums at the end,
/// and then nothing comes back.
template <bool kSummarizes, bool kCompares>
std::optional<Comparison> measure_finite(const float* expected, const float* actual,
                                         int64_t count) {
  const Words words;
  Vec min = splat(kInfinity);
  Vec max = splat(-kInfinity);
  // A magnitude's bits, less one, keep their order, but for zero's, which become the largest.
  auto below_smallest = hn::Set(words, std::bit_cast<uint32_t>(kInfinity) - 1);
  Widened signal = widen(splat(0));
  Widened noise = signal;
  for (int64_t i = 0; i < count; i += kLanes) {
    const Widened a = load_widened(expected + i);
    add_squares(a, signal);
    if constexpr (kCompares) {
      const Widened b = load_widened(actual + i);
      add_squares({hn::Sub(a.lower, b.lower), hn::Sub(a.upper, b.upper)}, noise);
    }
    if constexpr (kSummarizes) {
      const Vec x = load(expected + i);
      min = hn::Min(min, x);
      max = hn::Max(max, x);
      below_smallest =
          hn::Min(below_smallest, hn::Sub(hn::BitCast(words, hn::Abs(x)), hn::Set(words, 1)));
    }
  }
  const ErrorSums sums{total(signal), total(noise)};
  if (!std::isfinite(sums.signal + sums.noise)) {
    return std::nullopt;
  }
  const Vec smallest = hn::BitCast(Floats(), hn::Add(below_smallest, hn::Set(words, 1)));
  return Comparison{{least_lane(min), greatest_lane(max), least_lane(smallest), sums.signal}, sums};
}

/// Block by block, so that only those with special values take the careful way.
template <bool kSummarizes, bool kCompares>
Comparison measure(const float* expected, const float* actual, int64_t count) {
  constexpr int64_t kBlock = 2048;
  Comparison all;
  for (int64_t i = 0; i < count;) {
    const int64_t left = count - i;
    const int64_t size = left < kLanes ? left : std::min(kBlock, left / kLanes * kLanes);
    std::optional<Comparison> block;
    if (size >= kLanes) {
      block = measure_finite<kSummarizes, kCompares>(expected + i, actual + i, size);
    }
    if (!block) {
      block = {kSummarizes ? summarize_any(expected + i, size) : ValueSummary(),
               kCompares ? compare_any(expected + i, actual + i, size) : ErrorSums()};
    }
    all.merge(*block);
    i += size;
  }
  return all;
}

SmallSums sum_all_below(const float* values, int64_t count, float limit) {
  constexpr int64_t kBlock = 1024;
  SmallSums sums;
  for (int64_t first = 0; first < count; first += kBlock) {
    const int64_t end = std::min(first + kBlock, count);
    Vec magnitudes = splat(0);
    Vec squares = splat(0);
    for (int64_t i = first; i < end; i += kLanes) {
      const Vec magnitude = hn::Abs(load_some(values + i, end - i));
      const Vec small = hn::IfThenElseZero(hn::Lt(magnitude, splat(limit)), magnitude);
      magnitudes = hn::Add(magnitudes, small);
      squares = hn::MulAdd(small, small, squares);
    }
    sums.merge({total(widen(magnitudes)), total(widen(squares))});
  }
  return sums;
}

ValueSummary summarize_all(const float* values, int64_t count) {
  return measure<true, false>(values, values, count).expected;
}

ErrorSums compare_all(const float* expected, const float* actual, int64_t count) {
  return measure<false, true>(expected, actual, count).error;
}

Comparison measure_all(const float* expected, const float* actual, int64_t count) {
  return measure<true, true>(expected, actual, count);
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(summarize_all);
HWY_EXPORT(sum_all_below);
HWY_EXPORT(compare_all);
HWY_EXPORT(measure_all);

void ValueSummary::merge(const ValueSummary& more) {
  min = std::min(min, more.min);
  max = std::max(max, more.max);
  smallest_magnitude = std::min(smallest_magnitude, more.smallest_magnitude);
  sum_of_squares += more.sum_of_squares;
  nans += more.nans;
  infinities += more.infinities;
}

void ErrorSums::merge(const ErrorSums& more) {
  signal += more.signal;
  noise += more.noise;
  new_non_finite += more.new_non_finite;
  changed_non_finite += more.changed_non_finite;
}

void Comparison::merge(const Comparison& more) {
  expected.merge(more.expected);
  error.merge(more.error);
}

ValueSummary summarize(const float* values, size_t count) {
  return HWY_DYNAMIC_DISPATCH(summarize_all)(values, static_cast<int64_t>(count));
}

void SmallSums::merge(const SmallSums& more) {
  magnitudes += more.magnitudes;
  squares += more.squares;
}

SmallSums sum_below(const float* values, size_t count, float limit) {
  return HWY_DYNAMIC_DISPATCH(sum_all_below)(values, static_cast<int64_t>(count), limit);
}

int64_t position_of_largest(std::span<const float> values) {
  // A summary is many times quicker than a search, but knows only finite values.
  const ValueSummary summary = summarize(values.data(), values.size());
  const auto largest = summary.nans + summary.infinities > 0
                           ? std::ranges::max_element(values)
                           : std::ranges::find(values, summary.max);
  return largest - values.begin();
}

ErrorSums compare(const float* expected, const float* actual, size_t count) {
  return HWY_DYNAMIC_DISPATCH(compare_all)(expected, actual, static_cast<int64_t>(count));
}

Comparison summarize_and_compare(const float* expected, const float* actual, size_t count) {
  return HWY_DYNAMIC_DISPATCH(measure_all)(expected, actual, static_cast<int64_t>(count));
}

}  // namespace plumb
#endif
