#include "kernels/gemm_strip.h"

#include <array>
#include <utility>

#include "kernels/caches.h"
#include "kernels/highway_config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm_strip.cc"
#include <hwy/foreach_target.h>

#include "kernels/sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

/// Past this depth, a tile's stores have the whole of the next tile in which to miss the cache.
constexpr int64_t kShallow = 64;

/// How far a strip has come.
struct Cursor {
  int64_t row = 0;
  const char* prefetch = nullptr;
  int64_t prefetch_step = 0;  // in bytes, for each pass of the inner loop
};

/// The lines that one pass of the inner loop fetches: enough for two tiles to fetch a whole panel.
constexpr int64_t lines_fetched(int64_t vectors) {
  return divide_up(kSteps * vectors * kLanes, 2 * kLineFloats);
}

/// Shares what is to be prefetched among the passes of all the tiles.
HWY_INLINE Cursor start_of(const Strip& strip, int64_t tiles, int64_t vectors) {
  const int64_t panel_size = strip.depth * vectors * kLanes;
  const float* first = strip.upcoming == nullptr ? strip.b + panel_size : strip.upcoming;
  const int64_t size = strip.upcoming == nullptr ? panel_size : strip.upcoming_size;
  const int64_t passes = tiles * std::max<int64_t>(strip.depth / kSteps, 1);
  const int64_t step = divide_up(size * static_cast<int64_t>(sizeof(float)), passes);
  return {0, reinterpret_cast<const char*>(first),
          std::min(step, lines_fetched(vectors) * kLineBytes)};
}

/// Rows of C lie too far apart for the processor to guess, and there is time while they are summed.
template <int kRows, int kVectors>
HWY_INLINE void prefetch_tile(const float* first, int64_t stride) {
  PLUMB_UNROLL
  for (int row = 0; row < kRows; ++row) {
    PLUMB_UNROLL
    for (int64_t column = 0; column < kVectors * kLanes; column += kLineFloats) {
      __builtin_prefetch(first + row * stride + column);
    }
  }
}

/// `kStride` is that of A, or 0 if it is known only now.
template <int kRows, int kVectors, bool kHasOffsets, int kStride>
HWY_INLINE void add_all_products(const Strip& strip, Cursor& cursor,
                                 Sums<kRows, kVectors, false>& sums) {
  constexpr int64_t kWidth = kVectors * kLanes;
  constexpr int64_t kLines = lines_fetched(kVectors);
  const int64_t stride = kStride == 0 ? strip.a_stride : kStride;
  const float* a[kRows];
  PLUMB_UNROLL
  for (int row = 0; row < kRows; ++row) {
    a[row] = row == 0 ? strip.a + cursor.row * stride : a[row - 1] + stride;
  }
  const float* b = strip.b;
  const int64_t depth = strip.depth;
  int64_t k = 0;
  for (; k + kSteps <= depth; k += kSteps, b += kSteps * kWidth) {
    PLUMB_UNROLL
    for (int64_t line = 0; line < kLines; ++line) {
      __builtin_prefetch(cursor.prefetch + line * kLineBytes, 0, kToSecondLevel);
    }
    cursor.prefetch += cursor.prefetch_step;
    PLUMB_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      sums.add_products(a, kHasOffsets ? strip.offsets[k + step] : k + step, b + step * kWidth);
    }
  }
  for (; kSteps > 1 && k < depth; ++k, b += kWidth) {
    sums.add_products(a, kHasOffsets ? strip.offsets[k] : k, b);
  }
}

template <int kRows, int kVectors, bool kHasOffsets, int kStride = 0>
void multiply_tiles(const Strip& strip, int64_t tiles, Cursor& place) {
  const int64_t last_lanes = strip.columns - (kVectors - 1) * kLanes;
  const int64_t stride = strip.c_stride;
  Cursor cursor = place;
  for (; tiles > 0; --tiles, cursor.row += kRows) {
    float* c = strip.c + cursor.row * stride;
    Sums<kRows, kVectors, false> sums;
    if (strip.resumes) {
      sums.resume(c, stride, last_lanes);
    } else if (strip.depth <= kShallow) {
      prefetch_tile<kRows, kVectors>(c, stride);
    }
    if (strip.finish.residual != nullptr) {
      prefetch_tile<kRows, kVectors>(strip.finish.residual + cursor.row * stride, stride);
    }
    add_all_products<kRows, kVectors, kHasOffsets, kStride>(strip, cursor, sums);
    sums.finish(strip.finish.from(cursor.row * stride, 0), stride, last_lanes);
    sums.write(c, stride, last_lanes);
  }
  place = cursor;
}

/// A tile of one vector needs more rows to hide the latency of its sums than there are registers
/// for their addresses. But the pixels of a first layer lie at distances that can be constants.
[[maybe_unused]] HWY_INLINE void multiply_tall_tiles(const Strip& strip, Cursor& cursor) {
  constexpr int kRows = kRegisters / 2;
  if (strip.a_stride == 1 || strip.a_stride == 2) {
    cursor.prefetch_step *= 2;
    const auto multiply =
        strip.a_stride == 1 ? multiply_tiles<kRows, 1, true, 1> : multiply_tiles<kRows, 1, true, 2>;
    multiply(strip, strip.rows / kRows, cursor);
  }
}

/// The tiles are as even as they can be, since a short one cannot hide the latency of its sums.
template <int kVectors, bool kHasOffsets, int... kIndices>
HWY_INLINE void multiply_evenly(const Strip& strip, std::integer_sequence<int, kIndices...>) {
  static constexpr std::array kByRows = {multiply_tiles<kIndices + 1, kVectors, kHasOffsets>...};
  int64_t tiles = divide_up(strip.rows, std::ssize(kByRows));
  Cursor cursor = start_of(strip, tiles, kVectors);
  if constexpr (kHasOffsets && kVectors == 1 && kRegisters == 32) {
    multiply_tall_tiles(strip, cursor);
    tiles = divide_up(strip.rows - cursor.row, std::ssize(kByRows));
    if (tiles == 0) {
      return;
    }
  }
  const int64_t height = (strip.rows - cursor.row) / tiles;
  const int64_t taller = (strip.rows - cursor.row) % tiles;
  if (taller > 0) {
    kByRows[height](strip, taller, cursor);
  }
  kByRows[height - 1](strip, tiles - taller, cursor);
}

template <int kVectors>
HWY_INLINE void multiply_up_to(const Strip& strip) {
  if constexpr (kVectors > 1) {
    if (strip.columns <= (kVectors - 1) * kLanes) {
      multiply_up_to<kVectors - 1>(strip);
      return;
    }
  }
  constexpr auto kHeights = std::make_integer_sequence<int, most_rows(kVectors, false)>();
  if (strip.offsets == nullptr) {
    multiply_evenly<kVectors, false>(strip, kHeights);
  } else {
    multiply_evenly<kVectors, true>(strip, kHeights);
  }
}

/// A few tiles, as of a short sentence, use a wide panel faster than memory gives it. The first
/// would wait for all that the prefetches had missed, and the others would leave memory idle. So
/// they take the panel in short slabs, which keeps the demand even.
void multiply_one_strip(const Strip& strip) {
  constexpr int64_t kMostStarvedTiles = 3;
  constexpr int64_t kFloatsPerTile = 2048;
  const int64_t width = round_up(strip.columns, kLanes);
  const int64_t tiles = divide_up(strip.rows, most_rows(kMostVectors, false));
  if (!strip.is_streamed || width < 3 * kLineFloats || tiles == 1 || tiles > kMostStarvedTiles) {
    multiply_up_to<kMostVectors>(strip);
    return;
  }
  const int64_t depth =
      divide_up(strip.depth, divide_up(strip.depth * width, tiles * kFloatsPerTile));
  Strip slab = strip;
  for (int64_t done = 0; done < strip.depth; done += depth) {
    slab.a = strip.a + done;
    slab.b = strip.b + done * width;
    slab.depth = std::min(depth, strip.depth - done);
    slab.resumes = strip.resumes || done > 0;
    slab.finish = done + depth < strip.depth ? Finish() : strip.finish;
    multiply_up_to<kMostVectors>(slab);
  }
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(multiply_one_strip);

void multiply_strip(const Strip& strip) {
  HWY_DYNAMIC_DISPATCH(multiply_one_strip)(strip);
}

void multiply_strips(const Strip& whole, const Panels& panels) {
  Strip strip = whole;
  for (int64_t column = 0; column < panels.columns; column += panels.width) {
    strip.b = whole.b + column * panels.depth;
    strip.columns = std::min(panels.width, panels.columns - column);
    strip.c = whole.c + column;
    strip.finish = whole.finish.from(0, column);
    multiply_strip(strip);
  }
}

}  // namespace plumb
#endif
