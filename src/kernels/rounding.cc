#include "kernels/rounding.h"

#include <cstring>

#include "kernels/highway_config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/rounding.cc"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

using Shorts = hn::Rebind<uint16_t, Floats>;

void round_all(DType type, const float* from, float* to, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vec x = load_some(from + i, count - i);
    store_some(type == DType::Float16 ? round_to_half(x) : round_to_bfloat(x), to + i, count - i);
  }
}

void narrow_to_half(const float* from, uint16_t* to, int64_t count) {
  int64_t i = 0;
#if PLUMB_X86_VECTORS
  for (; i + kLanes <= count; i += kLanes) {
    const auto halves = hn::DemoteTo(hn::Rebind<hwy::float16_t, Floats>(), load(from + i));
    hn::StoreU(hn::BitCast(Shorts(), halves), Shorts(), to + i);
  }
#endif
  for (; i < count; ++i) {
    to[i] = Float16(from[i]).bits;
  }
}

void widen_half(const uint16_t* from, float* to, int64_t count) {
  int64_t i = 0;
#if PLUMB_X86_VECTORS
  for (; i + kLanes <= count; i += kLanes) {
    const auto bits = hn::LoadU(Shorts(), from + i);
    store(hn::PromoteTo(Floats(), hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), bits)), to + i);
  }
#endif
  for (; i < count; ++i) {
    to[i] = static_cast<float>(std::bit_cast<Float16>(from[i]));
  }
}

void narrow_to_bfloat(const float* from, uint16_t* to, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto upper = hn::ShiftRight<16>(hn::BitCast(Words(), round_to_bfloat(load(from + i))));
    hn::StoreU(hn::DemoteTo(Shorts(), hn::BitCast(Ints(), upper)), Shorts(), to + i);
  }
  for (; i < count; ++i) {
    to[i] = BFloat16(from[i]).bits;
  }
}

void widen_bfloat(const uint16_t* from, float* to, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto lower = hn::PromoteTo(Words(), hn::LoadU(Shorts(), from + i));
    store(hn::BitCast(Floats(), hn::ShiftLeft<16>(lower)), to + i);
  }
  for (; i < count; ++i) {
    to[i] = static_cast<float>(std::bit_cast<BFloat16>(from[i]));
  }
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(round_all);
HWY_EXPORT(narrow_to_half);
HWY_EXPORT(narrow_to_bfloat);
HWY_EXPORT(widen_half);
HWY_EXPORT(widen_bfloat);

void round_floats(DType type, const float* from, float* to, size_t count) {
  if (is_narrow_float(type)) {
    HWY_DYNAMIC_DISPATCH(round_all)(type, from, to, static_cast<int64_t>(count));
  } else if (from != to && count > 0) {
    std::memcpy(to, from, count * sizeof(float));
  }
}

void narrow_floats(DType type, const float* from, void* to, size_t count) {
  const auto narrow = type == DType::Float16 ? HWY_DYNAMIC_DISPATCH(narrow_to_half)
                                             : HWY_DYNAMIC_DISPATCH(narrow_to_bfloat);
  narrow(from, static_cast<uint16_t*>(to), static_cast<int64_t>(count));
}

void widen_floats(DType type, const void* from, float* to, size_t count) {
  const auto widen = type == DType::Float16 ? HWY_DYNAMIC_DISPATCH(widen_half)
                                            : HWY_DYNAMIC_DISPATCH(widen_bfloat);
  widen(static_cast<const uint16_t*>(from), to, static_cast<int64_t>(count));
}

}  // namespace plumb
#endif
