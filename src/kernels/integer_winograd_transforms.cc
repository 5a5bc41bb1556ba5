#include "kernels/integer_winograd_transforms.h"

#include "kernels/highway_config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer_winograd_transforms.cc"
#include <hwy/foreach_target.h>

#include "kernels/integer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

using Shorts = hn::ScalableTag<int16_t>;
using ShortVec = hn::Vec<Shorts>;

constexpr int kTileSide = IntegerWinograd::kTileSide;
constexpr int kPatchSide = IntegerWinograd::kPatchSide;

/// Along one axis, in place.
HWY_INLINE void to_points(ShortVec (&x)[kPatchSide]) {
  const ShortVec even = x[4] - x[2];
  const ShortVec odd = x[3] - x[1];
  const ShortVec even_by_four = x[4] - hn::ShiftLeft<2>(x[2]);
  const ShortVec odd_by_four = x[3] - hn::ShiftLeft<2>(x[1]);
  x[0] = hn::ShiftLeft<2>(x[0] - x[2]) + even;
  x[5] = x[5] - x[3] - hn::ShiftLeft<2>(odd);
  x[1] = even_by_four + odd_by_four;
  x[2] = even_by_four - odd_by_four;
  x[3] = even + (odd + odd);
  x[4] = even - (odd + odd);
}

/// Along one axis, into the first four places.
HWY_INLINE void from_points(IntVec (&x)[kPatchSide]) {
  const IntVec near_sum = x[1] + x[2];
  const IntVec near_difference = x[1] - x[2];
  const IntVec far_sum = x[3] + x[4];
  const IntVec far_difference = hn::ShiftLeft<1>(x[3] - x[4]);
  x[0] = x[0] + near_sum + far_sum;
  x[1] = near_difference + far_difference;
  x[2] = near_sum + hn::ShiftLeft<2>(far_sum);
  x[3] = near_difference + hn::ShiftLeft<2>(far_difference + x[5]);
}

template <typename Level>
HWY_INLINE void transform_channels(const WinogradPatch& patch, int64_t channel, ShortVec zero,
                                   int16_t* points, int64_t plane) {
  ShortVec halfway[kPatchSide][kPatchSide];
  for (int column = 0; column < kPatchSide; ++column) {
    ShortVec x[kPatchSide];
    PLUMB_UNROLL
    for (int row = 0; row < kPatchSide; ++row) {
      const auto* levels = reinterpret_cast<const Level*>(patch[row * kPatchSide + column]);
      x[row] = hn::PromoteTo(Shorts(), hn::LoadU(hn::Rebind<Level, Shorts>(), levels + channel));
      x[row] = x[row] - zero;
    }
    to_points(x);
    PLUMB_UNROLL
    for (int row = 0; row < kPatchSide; ++row) {
      halfway[row][column] = x[row];
    }
  }
  for (const auto& row : halfway) {
    ShortVec x[kPatchSide] = {row[0], row[1], row[2], row[3], row[4], row[5]};
    to_points(x);
    PLUMB_UNROLL
    for (const ShortVec point : x) {
      hn::StoreU(point, Shorts(), points + channel);
      points += plane;
    }
  }
}

void levels_to_points(const SquareWindows& shape, const WinogradPatch& patch, int16_t* points,
                      int64_t plane) {
  constexpr int64_t kCount = hn::MaxLanes(Shorts());
  const ShortVec zero = hn::Set(Shorts(), static_cast<int16_t>(shape.zero_point));
  for (int64_t next = 0; next < shape.channels; next += kCount) {
    const int64_t channel = std::min(next, shape.channels - kCount);
    if (shape.dtype == DType::Int8) {
      transform_channels<int8_t>(patch, channel, zero, points, plane);
    } else {
      transform_channels<uint8_t>(patch, channel, zero, points, plane);
    }
  }
}

/// The exact quotient by 576.
HWY_INLINE IntVec unscaled(IntVec sum) {
  constexpr int32_t kInverseOfNine = 0x38E38E39;
  static_assert(uint32_t{kInverseOfNine} * 9 == 1);
  return hn::ShiftRight<6>(hn::Mul(sum, hn::Set(Ints(), kInverseOfNine)));
}

HWY_INLINE void transform_vector(const int32_t* products, int64_t plane, int64_t width,
                                 int32_t* sums) {
  IntVec halfway[kTileSide][kPatchSide];
  for (int column = 0; column < kPatchSide; ++column) {
    IntVec x[kPatchSide];
    PLUMB_UNROLL
    for (int row = 0; row < kPatchSide; ++row) {
      x[row] = hn::LoadU(Ints(), products + (row * kPatchSide + column) * plane);
    }
    from_points(x);
    PLUMB_UNROLL
    for (int row = 0; row < kTileSide; ++row) {
      halfway[row][column] = x[row];
    }
  }
  for (const auto& row : halfway) {
    IntVec x[kPatchSide] = {row[0], row[1], row[2], row[3], row[4], row[5]};
    from_points(x);
    PLUMB_UNROLL
    for (int pixel = 0; pixel < kTileSide; ++pixel) {
      hn::StoreU(unscaled(x[pixel]), Ints(), sums + pixel * width);
    }
    sums += kTileSide * plane;
  }
}

void points_to_sums(const int32_t* products, int64_t tiles, int64_t width, int32_t* sums) {
  for (int64_t tile = 0; tile < tiles; ++tile) {
    for (int64_t column = 0; column < width; column += kLanes) {
      transform_vector(products + tile * width + column, tiles * width, width,
                       sums + tile * kTileSide * width + column);
    }
  }
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(levels_to_points);
HWY_EXPORT(points_to_sums);

void transform_levels(const SquareWindows& shape, const WinogradPatch& patch, int16_t* points,
                      int64_t plane) {
  HWY_DYNAMIC_DISPATCH(levels_to_points)(shape, patch, points, plane);
}

void transform_products(const int32_t* products, int64_t tiles, int64_t width, int32_t* sums) {
  HWY_DYNAMIC_DISPATCH(points_to_sums)(products, tiles, width, sums);
}

}  // namespace plumb
#endif
