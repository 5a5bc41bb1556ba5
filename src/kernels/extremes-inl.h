// The extremes of a vector's lanes. Highway's portable forms of these start from the largest finite
// number, and so turn a vector of infinities into that.

#if defined(PLUMB_KERNELS_EXTREMES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLUMB_KERNELS_EXTREMES_INL_H
#undef PLUMB_KERNELS_EXTREMES_INL_H
#else
#define PLUMB_KERNELS_EXTREMES_INL_H
#endif

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {

HWY_INLINE bool are_all(Vec x, float value) {
  return hn::AllTrue(Floats(), hn::Eq(x, splat(value)));
}

HWY_INLINE float least_lane(Vec x) {
  if (HWY_TARGET == HWY_EMU128 && are_all(x, kInfinity)) {
    return kInfinity;
  }
  return hn::GetLane(hn::MinOfLanes(Floats(), x));
}

HWY_INLINE float greatest_lane(Vec x) {
  if (HWY_TARGET == HWY_EMU128 && are_all(x, -kInfinity)) {
    return -kInfinity;
  }
  return hn::GetLane(hn::MaxOfLanes(Floats(), x));
}

}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
