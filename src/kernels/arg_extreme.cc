#include "kernels/arg_extreme.h"

#include "kernels/highway_config.h"
#include "kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/arg_extreme.cc"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

/// The best element that each lane has seen, as an integer that sorts by merit, and its place.
class Leaders {
 public:
  HWY_INLINE explicit Leaders(const ExtremeFinder& finder)
      : sign_(splat(finder.seeks_largest ? 0.0F : -0.0F)),
        handicap_(hn::Set(Ints(), finder.prefers_last ? 1 : 0)) {}

  HWY_INLINE void see(Vec x, hn::Vec<Ints> places) {
    const auto bits = hn::BitCast(Ints(), hn::Xor(x, sign_));
    const auto size = hn::BitCast(Ints(), hn::Abs(x));
    const auto signs = hn::BroadcastSignBit(bits);
    const auto merits =
        hn::IfThenElse(hn::RebindMask(Ints(), hn::IsNaN(x)), hn::Set(Ints(), INT32_MAX),
                       hn::Sub(hn::Xor(size, signs), signs));
    const auto wins = hn::Gt(merits, hn::Sub(merits_, handicap_));
    merits_ = hn::Max(merits_, merits);
    places_ = hn::IfThenElse(wins, places, places_);
  }

  HWY_INLINE void write(int64_t* to, int64_t count) const {
    int32_t places[kLanes];
    hn::StoreU(places_, Ints(), places);
    std::copy_n(places, count, to);
  }

  /// The winner among all the lanes.
  HWY_INLINE int64_t winner(bool prefers_last) const {
    const auto is_best = hn::Eq(merits_, hn::MaxOfLanes(Ints(), merits_));
    return hn::GetLane(
        prefers_last
            ? hn::MaxOfLanes(Ints(), hn::IfThenElseZero(is_best, places_))
            : hn::MinOfLanes(Ints(), hn::IfThenElse(is_best, places_, hn::Set(Ints(), INT32_MAX))));
  }

 private:
  Vec sign_;
  hn::Vec<Ints> handicap_;
  hn::Vec<Ints> merits_ = hn::Set(Ints(), INT32_MIN + 1);
  hn::Vec<Ints> places_ = hn::Zero(Ints());
};

/// The row is at least a vector long. Its last vector overlaps the one before it.
HWY_INLINE int64_t find_in_row(const ExtremeFinder& finder, const float* row) {
  const int64_t length = finder.sizes.length;
  const auto lanes = hn::Iota(Ints(), 0);
  Leaders leaders(finder);
  for (int64_t next = 0; next < length; next += kLanes) {
    const int64_t i = std::min(next, length - kLanes);
    leaders.see(load(row + i), hn::Add(lanes, hn::Set(Ints(), static_cast<int32_t>(i))));
  }
  return leaders.winner(finder.prefers_last);
}

/// Lines from `begin` up to `end`, which are numbered in row-major order.
void find_extremes(const ExtremeFinder& finder, const float* input, int64_t* places, int64_t begin,
                   int64_t end) {
  const auto [outer, length, inner] = finder.sizes;
  if (inner == 1 && length >= kLanes) {
    for (int64_t line = begin; line < end; ++line) {
      places[line] = find_in_row(finder, input + line * length);
    }
    return;
  }
  for (int64_t line = begin; line < end;) {
    const int64_t count = std::min({kLanes, inner - line % inner, end - line});
    const float* first = input + line / inner * length * inner + line % inner;
    Leaders leaders(finder);
    for (int32_t i = 0; i < length; ++i) {
      leaders.see(load_some(first + i * inner, count), hn::Set(Ints(), i));
    }
    leaders.write(places + line, count);
    line += count;
  }
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(find_extremes);

void ExtremeFinder::run(const float* input, int64_t* places, ThreadPool& pool) const {
  parallel_runs(pool, sizes.outer * sizes.inner, sizes.length, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(find_extremes)(*this, input, places, begin, end);
  });
}

}  // namespace plumb
#endif
