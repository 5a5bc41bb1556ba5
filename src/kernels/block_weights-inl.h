// One block of a panel of quantized weights, as both kinds of product read it.

#if defined(PLUMB_KERNELS_BLOCK_WEIGHTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLUMB_KERNELS_BLOCK_WEIGHTS_INL_H
#undef PLUMB_KERNELS_BLOCK_WEIGHTS_INL_H
#else
#define PLUMB_KERNELS_BLOCK_WEIGHTS_INL_H
#endif

#include "kernels/block_weights.h"
#include "kernels/caches.h"
#include "kernels/integer-inl.h"
#include "kernels/weight_reading-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {

inline constexpr int kPanelVectors = BlockLayout::kPanelVectors;
inline constexpr int64_t kPanelWidth = kPanelVectors * kLanes;

class WeightBlock {
 public:
  HWY_INLINE WeightBlock(const BlockLayout& layout, const std::byte* start)
      : layout_(layout),
        start_(start),
        words_(reinterpret_cast<const int32_t*>(start + layout.header_bytes())) {}

  HWY_INLINE Vec scales(int vector) const {
    return layout_.has_half_scales
               ? load_widened(reinterpret_cast<const Float16*>(start_) + vector * kLanes)
               : load(reinterpret_cast<const float*>(start_) + vector * kLanes);
  }

  HWY_INLINE Vec zero_points(int vector) const {
    if (!layout_.has_zero_points) {
      return splat(layout_.bits == 4 ? 8 : 128);
    }
    const auto* bytes = reinterpret_cast<const uint8_t*>(start_ + layout_.scale_bytes());
    return hn::ConvertTo(Floats(), load_levels(bytes + vector * kLanes));
  }

  HWY_INLINE IntVec words(int64_t row, int vector) const {
    return hn::LoadU(Ints(), words_ + row * kPanelWidth + vector * kLanes);
  }

  /// The processor's own prefetcher stops at each page, and does not look far enough ahead.
  HWY_INLINE void prefetch_after_header() const { prefetch_after(start_); }
  HWY_INLINE void prefetch_after_row(int64_t row) const {
    prefetch_after(words_ + row * kPanelWidth);
  }

 private:
  static HWY_INLINE void prefetch_after(const void* row) {
    constexpr int64_t kBytesAhead = 4096;
    PLUMB_UNROLL
    for (int64_t line = 0; line < kPanelWidth * 4; line += kLineBytes) {
      __builtin_prefetch(static_cast<const char*>(row) + kBytesAhead + line, 0, 2);
    }
  }

  const BlockLayout& layout_;
  const std::byte* start_;
  const int32_t* words_;
};

}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
