#include "kernels/winograd_transforms.h"

#include <algorithm>

#include "kernels/highway_config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/winograd_transforms.cc"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

/// A transform's two passes meet in the first-level cache, so many channels at a time.
constexpr int64_t kChunk = 64;

/// The one-dimensional transforms, which evaluate polynomials at some points and at infinity.
template <int kTile>
struct Basis;

/// At 0 and ±1.
template <>
struct Basis<2> {
  static constexpr float kTaps[4][3] = {
      {1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}};

  static HWY_INLINE void from_pixels(const Vec (&x)[4], Vec (&y)[4]) {
    y[0] = hn::Sub(x[0], x[2]);
    y[1] = hn::Add(x[1], x[2]);
    y[2] = hn::Sub(x[2], x[1]);
    y[3] = hn::Sub(x[3], x[1]);
  }

  static HWY_INLINE void to_results(const Vec (&x)[4], Vec (&y)[2]) {
    y[0] = hn::Add(hn::Add(x[1], x[2]), x[0]);
    y[1] = hn::Add(hn::Sub(x[1], x[2]), x[3]);
  }
};

/// At 0, ±a and ±b. Points that are nearly reciprocal err less than the usual ±1 and ±2, and the
/// powers of these are exact in float32.
template <>
struct Basis<4> {
  static constexpr float kA = 0.625F;
  static constexpr float kB = 1.5F;
  static constexpr float kAA = kA * kA;
  static constexpr float kBB = kB * kB;

  // At each point, the product of its distances from the others.
  static constexpr float kAtZero = kAA * kBB;
  static constexpr float kAtA = 2 * kAA * (kAA - kBB);
  static constexpr float kAtB = 2 * kBB * (kBB - kAA);

  static constexpr float kTaps[6][3] = {{1 / kAtZero, 0, 0},
                                        {1 / kAtA, kA / kAtA, kAA / kAtA},
                                        {1 / kAtA, -kA / kAtA, kAA / kAtA},
                                        {1 / kAtB, kB / kAtB, kBB / kAtB},
                                        {1 / kAtB, -kB / kAtB, kBB / kAtB},
                                        {0, 0, 1}};

  static HWY_INLINE Vec plus(Vec x, float factor, Vec y) { return hn::MulAdd(splat(factor), y, x); }
  static HWY_INLINE Vec minus(Vec x, float factor, Vec y) {
    return hn::NegMulAdd(splat(factor), y, x);
  }

  static HWY_INLINE void from_pixels(const Vec (&x)[6], Vec (&y)[6]) {
    const Vec even_a = minus(x[4], kBB, x[2]);
    const Vec odd_a = minus(x[3], kBB, x[1]);
    const Vec even_b = minus(x[4], kAA, x[2]);
    const Vec odd_b = minus(x[3], kAA, x[1]);
    y[0] = minus(even_a, kAA, minus(x[2], kBB, x[0]));
    y[1] = plus(even_a, kA, odd_a);
    y[2] = minus(even_a, kA, odd_a);
    y[3] = plus(even_b, kB, odd_b);
    y[4] = minus(even_b, kB, odd_b);
    y[5] = minus(minus(x[5], kBB, x[3]), kAA, odd_a);
  }

  static HWY_INLINE void to_results(const Vec (&x)[6], Vec (&y)[4]) {
    const Vec even_a = hn::Add(x[1], x[2]);
    const Vec odd_a = hn::Mul(hn::Sub(x[1], x[2]), splat(kA));
    const Vec even_b = hn::Add(x[3], x[4]);
    const Vec odd_b = hn::Mul(hn::Sub(x[3], x[4]), splat(kB));
    y[0] = hn::Add(hn::Add(even_a, even_b), x[0]);
    y[1] = hn::Add(odd_a, odd_b);
    y[2] = plus(hn::Mul(even_a, splat(kAA)), kBB, even_b);
    y[3] = plus(plus(x[5], kAA, odd_a), kBB, odd_b);
  }
};

/// Takes each pixel's sums of squares, by column and row. Comparing lane by lane saves adding the
/// lanes of every window, and can only understate the smallest.
template <int kSide>
HWY_INLINE bool is_even(const WinogradPatch& patch, const Vec (&squares)[kSide][kSide]) {
  // These bound sums of squares: the norm of a window may be 1/256 of the patch's, and that may be
  // about 1e15.
  constexpr float kWidestRatio = 0x1p16F;
  constexpr float kLargestTotal = 0x1p100F;
  Vec total = splat(0);
  Vec thirds[kSide][kSide - 2];
  PLUMB_UNROLL
  for (int x = 0; x < kSide; ++x) {
    PLUMB_UNROLL
    for (int y = 0; y < kSide - 2; ++y) {
      thirds[x][y] = hn::Add(hn::Add(squares[x][y], squares[x][y + 1]), squares[x][y + 2]);
    }
    total = hn::Add(total, hn::Add(thirds[x][0], thirds[x][kSide - 3]));
  }
  Vec least = total;
  for (int64_t x = 0; x < patch.columns; ++x) {
    for (int64_t y = 0; y < patch.rows; ++y) {
      least = hn::Min(least, hn::Add(hn::Add(thirds[x][y], thirds[x + 1][y]), thirds[x + 2][y]));
    }
  }
  const float whole = sum_of_lanes(total);
  return whole <= kLargestTotal && whole <= kWidestRatio * sum_of_lanes(least);
}

/// Transforms `count` channels of one column of a patch, and adds their squares to `squares`.
template <int kTile, int kSide = kTile + 2>
HWY_INLINE void transform_column(const WinogradPatch& patch, int column, int64_t first,
                                 int64_t count, float (&halfway)[kSide][kSide][kChunk],
                                 Vec (&squares)[kSide]) {
  const float* pixels[kSide];
  Vec sums[kSide];
  PLUMB_UNROLL
  for (int i = 0; i < kSide; ++i) {
    pixels[i] = patch.pixels[i][column] + first;
    sums[i] = first == 0 ? splat(0) : squares[i];
  }
  for (int64_t channel = 0; channel < count; channel += kLanes) {
    Vec x[kSide];
    Vec y[kSide];
    PLUMB_UNROLL
    for (int i = 0; i < kSide; ++i) {
      x[i] = load_some(pixels[i] + channel, count - channel);
      sums[i] = hn::MulAdd(x[i], x[i], sums[i]);
    }
    Basis<kTile>::from_pixels(x, y);
    PLUMB_UNROLL
    for (int i = 0; i < kSide; ++i) {
      store(y[i], &halfway[i][column][channel]);
    }
  }
  PLUMB_UNROLL
  for (int i = 0; i < kSide; ++i) {
    squares[i] = sums[i];
  }
}

template <int kTile, int kSide = kTile + 2>
HWY_INLINE void transform_row(const float (&halfway)[kSide][kChunk], int64_t count, float* points,
                              int64_t point_stride) {
  for (int64_t channel = 0; channel < count; channel += kLanes) {
    Vec x[kSide];
    Vec y[kSide];
    PLUMB_UNROLL
    for (int i = 0; i < kSide; ++i) {
      x[i] = load(&halfway[i][channel]);
    }
    Basis<kTile>::from_pixels(x, y);
    PLUMB_UNROLL
    for (int i = 0; i < kSide; ++i) {
      store(y[i], points + i * point_stride + channel);
    }
  }
}

template <int kTile, int kSide = kTile + 2>
bool patch_to_points(const WinogradPatch& patch, float* points, int64_t point_stride) {
  alignas(64) float halfway[kSide][kSide][kChunk];
  Vec squares[kSide][kSide];
  int64_t first = 0;
  do {
    const int64_t count = std::min(kChunk, patch.channels - first);
    for (int column = 0; column < kSide; ++column) {
      transform_column<kTile>(patch, column, first, count, halfway, squares[column]);
    }
    for (int64_t row = 0; row < kSide; ++row) {
      transform_row<kTile>(halfway[row], count, points + row * kSide * point_stride + first,
                           point_stride);
    }
    first += kChunk;
  } while (first < patch.channels);
  return is_even(patch, squares);
}

/// Transforms, finishes and writes `count` channels of one row of a tile.
template <int kTile, int kSide = kTile + 2>
HWY_INLINE void write_row(const float (&halfway)[kSide][kChunk], int64_t count, int64_t columns,
                          const Finish& finish, float* to, int64_t pixel_stride) {
  for (int64_t channel = 0; channel < count; channel += kLanes) {
    const int64_t left = count - channel;
    Vec x[kSide];
    Vec y[kTile];
    PLUMB_UNROLL
    for (int i = 0; i < kSide; ++i) {
      x[i] = load(&halfway[i][channel]);
    }
    Basis<kTile>::to_results(x, y);
    const Vec bias = finish.bias == nullptr ? splat(0) : load_some(finish.bias + channel, left);
    PLUMB_UNROLL
    for (int i = 0; i < kTile; ++i) {
      if (i < columns) {
        const int64_t at = i * pixel_stride + channel;
        Vec sum = hn::Add(y[i], bias);
        if (finish.residual != nullptr) {
          sum = hn::Add(sum, load_some(finish.residual + at, left));
        }
        store_some(clamp(sum, splat(finish.low), splat(finish.high)), to + at, left);
      }
    }
  }
}

template <int kTile, int kSide = kTile + 2>
void points_to_results(const float* points, int64_t point_stride, const WinogradResults& results) {
  alignas(64) float halfway[kTile][kSide][kChunk];
  for (int64_t first = 0; first < results.channels; first += kChunk) {
    const int64_t count = std::min(kChunk, results.channels - first);
    for (int64_t column = 0; column < kSide; ++column) {
      for (int64_t channel = 0; channel < count; channel += kLanes) {
        Vec x[kSide];
        Vec y[kTile];
        PLUMB_UNROLL
        for (int64_t i = 0; i < kSide; ++i) {
          x[i] = load(points + (i * kSide + column) * point_stride + first + channel);
        }
        Basis<kTile>::to_results(x, y);
        PLUMB_UNROLL
        for (int i = 0; i < kTile; ++i) {
          store(y[i], &halfway[i][column][channel]);
        }
      }
    }
    for (int64_t row = 0; row < results.rows; ++row) {
      const int64_t line = row * results.line_stride;
      write_row<kTile>(halfway[row], count, results.columns, results.finish.from(line, first),
                       results.first + line + first, results.pixel_stride);
    }
  }
}

HWY_INLINE Vec weighted(const float (&factors)[3], Vec x, Vec y, Vec z) {
  return hn::MulAdd(splat(factors[2]), z,
                    hn::MulAdd(splat(factors[1]), y, hn::Mul(splat(factors[0]), x)));
}

template <int kTile>
void taps_to_points(const float* taps, int64_t count, float* points, int64_t point_stride) {
  for (const auto& down : Basis<kTile>::kTaps) {
    for (int64_t at = 0; at < count; at += kLanes) {
      Vec row[3];
      PLUMB_UNROLL
      for (int64_t x = 0; x < 3; ++x) {
        const float* top = taps + x * count + at;
        row[x] = weighted(down, load(top), load(top + 3 * count), load(top + 6 * count));
      }
      PLUMB_UNROLL
      for (int x = 0; x < kTile + 2; ++x) {
        store(weighted(Basis<kTile>::kTaps[x], row[0], row[1], row[2]),
              points + x * point_stride + at);
      }
    }
    points += (kTile + 2) * point_stride;
  }
}

bool any_patch_to_points(const WinogradPatch& patch, float* points, int64_t point_stride) {
  return (patch.tile == 2 ? patch_to_points<2> : patch_to_points<4>)(patch, points, point_stride);
}

void any_points_to_results(const float* points, int64_t point_stride,
                           const WinogradResults& results) {
  (results.tile == 2 ? points_to_results<2> : points_to_results<4>)(points, point_stride, results);
}

void any_taps_to_points(int64_t tile, const float* taps, int64_t count, float* points,
                        int64_t point_stride) {
  (tile == 2 ? taps_to_points<2> : taps_to_points<4>)(taps, count, points, point_stride);
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(any_patch_to_points);
HWY_EXPORT(any_points_to_results);
HWY_EXPORT(any_taps_to_points);

bool transform_patch(const WinogradPatch& patch, float* points, int64_t point_stride) {
  return HWY_DYNAMIC_DISPATCH(any_patch_to_points)(patch, points, point_stride);
}

void transform_products(const float* points, int64_t point_stride, const WinogradResults& results) {
  HWY_DYNAMIC_DISPATCH(any_points_to_results)(points, point_stride, results);
}

void transform_taps(int64_t tile, const float* taps, int64_t count, float* points,
                    int64_t point_stride) {
  HWY_DYNAMIC_DISPATCH(any_taps_to_points)(tile, taps, count, points, point_stride);
}

}  // namespace plumb
#endif
