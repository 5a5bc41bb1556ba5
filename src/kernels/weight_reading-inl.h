// What the readers of weights share: widening loads, and the places of a slab's vectors.

#if defined(PLUMB_KERNELS_WEIGHT_READING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLUMB_KERNELS_WEIGHT_READING_INL_H
#undef PLUMB_KERNELS_WEIGHT_READING_INL_H
#else
#define PLUMB_KERNELS_WEIGHT_READING_INL_H
#endif

#include "kernels/panels.h"
#include "kernels/vector-inl.h"
#include "kernels/weight_product.h"
#include "tensor/narrow_float.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {

HWY_INLINE Vec load_widened(const float* from) {
  return load(from);
}

HWY_INLINE Vec load_widened(const BFloat16* from) {
  const auto bits =
      hn::LoadU(hn::Rebind<uint16_t, Floats>(), reinterpret_cast<const uint16_t*>(from));
  return hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::PromoteTo(Words(), bits)));
}

HWY_INLINE Vec load_widened(const Float16* from) {
#if PLUMB_X86_VECTORS || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)
  const auto bits =
      hn::LoadU(hn::Rebind<uint16_t, Floats>(), reinterpret_cast<const uint16_t*>(from));
  return hn::PromoteTo(Floats(), hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), bits));
#else
  // Highway's own conversion takes an infinity for a large number.
  float lanes[kLanes];
  for (int64_t i = 0; i < kLanes; ++i) {
    lanes[i] = static_cast<float>(from[i]);
  }
  return load(lanes);
#endif
}

/// The next vector of an array that has `count` elements left.
template <typename Weight>
HWY_INLINE Vec load_some_widened(const Weight* from, int64_t count) {
  if (count >= kLanes) {
    return load_widened(from);
  }
  Weight lanes[kLanes] = {};
  std::copy_n(from, count, lanes);
  return load_widened(lanes);
}

/// A slab of floats in panels, addressed by row and by vector.
class SlabWriter {
 public:
  SlabWriter(const Region& slab, float* to) {
    const Panels panels = Panels::of(slab.rows, slab.columns);
    for (int64_t column = 0; column < slab.columns; column += kLanes) {
      const int64_t panel = column / panels.width;
      starts_[column / kLanes] = to + panels.offset(panel) + column % panels.width;
      strides_[column / kLanes] = panels.width_of(panel);
    }
  }

  HWY_INLINE void write(Vec values, int64_t row, int64_t vector) const {
    store(values, starts_[vector] + row * strides_[vector]);
  }

 private:
  float* starts_[WeightReader::kSlabColumns / kLanes];
  int64_t strides_[WeightReader::kSlabColumns / kLanes];
};

}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
