#include "kernels/sliding.h"

#include <algorithm>

#include "kernels/highway_config.h"
#include "kernels/parallel.h"
#include "kernels/sliding_line.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/sliding.cc"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

using Kind = SlidingWindow::Kind;
using Line = SlidingLine;
using Taps = SlidingAxis::Taps;

template <Kind kKind>
HWY_INLINE Vec combine(Vec total, Vec value, const float* weights, int64_t at, int64_t count) {
  if constexpr (kKind == Kind::Max) {
    return maximum(total, value);
  } else if constexpr (kKind == Kind::Average) {
    return hn::Add(total, value);
  } else {
    const Vec sum = hn::MulAdd(value, load_some(weights + at, count), total);
    return kKind == Kind::Weighted ? sum : round_to_half(sum);
  }
}

HWY_INLINE Vec finished(Vec sum, const Finish& finish, int64_t channel, int64_t count) {
  if (finish.bias != nullptr) {
    sum = hn::Add(sum, load_some(finish.bias + channel, count));
  }
  return clamp(sum, splat(finish.low), splat(finish.high));
}

/// Adds one tap of a grouped convolution. The groups lie within vectors, so a shuffle hands each
/// member in turn to all the lanes of its group.
template <int kVectors>
HWY_INLINE void add_groups(const SlidingWindow& window, const float* input, const float* weights,
                           int64_t last_lanes, Vec (&totals)[kVectors]) {
  auto sources =
      hn::And(hn::Iota(Ints(), 0), hn::Set(Ints(), -static_cast<int32_t>(window.group_size)));
  for (int64_t member = 0; member < window.group_size; ++member, weights += window.channels) {
    const auto shuffle = hn::IndicesFromVec(Floats(), sources);
    PLUMB_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int64_t count = v == kVectors - 1 ? last_lanes : kLanes;
      const Vec value = hn::TableLookupLanes(load_some(input + v * kLanes, count), shuffle);
      totals[v] = hn::MulAdd(value, load_some(weights + v * kLanes, count), totals[v]);
    }
    sources = hn::Add(sources, hn::Set(Ints(), 1));
  }
}

template <Kind kKind, int kVectors>
HWY_INLINE void add_tap(const Line& line, int64_t at, int64_t weight, int64_t last_lanes,
                        Vec (&totals)[kVectors]) {
  const float* input = line.arguments.input + at;
  if constexpr (kKind == Kind::Grouped) {
    add_groups(line.window, input, line.arguments.weights + weight, last_lanes, totals);
  } else {
    PLUMB_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int64_t count = v == kVectors - 1 ? last_lanes : kLanes;
      totals[v] = combine<kKind>(totals[v], load_some(input + v * kLanes, count),
                                 line.arguments.weights, weight + v * kLanes, count);
    }
  }
}

/// Some vectors of channels, from `channel` on, for each pixel from `begin` to `end`. The last
/// vector has `last_lanes` in use.
template <Kind kKind, int kVectors>
void slide_channels(const Line& line, int64_t begin, int64_t end, int64_t channel,
                    int64_t last_lanes) {
  const SlidingAxis& width = line.window.axes[2];
  const int64_t channels = line.window.channels;
  const int64_t tap_stride = width.dilation * width.input_stride;
  const int64_t tap_weights = line.window.group_size * channels;
  for (int64_t x = begin; x < end; ++x) {
    const Taps across = width.outputs[x];
    const int64_t start = width.offset(x, across.begin) + channel;
    Vec totals[kVectors];
    PLUMB_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      totals[v] = splat(kKind == Kind::Max ? -kInfinity : 0);
    }
    for (int64_t z = line.depth.begin; z < line.depth.end; ++z) {
      for (int64_t y = line.height.begin; y < line.height.end; ++y) {
        int64_t at = line.start_of(z, y) + start;
        int64_t weight = (line.first_tap_of(z, y) + across.begin) * tap_weights + channel;
        for (int64_t tap = across.begin; tap < across.end; ++tap) {
          add_tap<kKind>(line, at, weight, last_lanes, totals);
          at += tap_stride;
          weight += tap_weights;
        }
      }
    }
    PLUMB_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int64_t first = channel + v * kLanes;
      const int64_t count = v == kVectors - 1 ? last_lanes : kLanes;
      if constexpr (kKind == Kind::Average) {
        totals[v] =
            hn::Div(totals[v], splat(line.depth.counted * line.height.counted * across.counted));
      } else if constexpr (kKind != Kind::Max) {
        totals[v] = finished(totals[v], line.arguments.finish, first, count);
      }
      store_some(totals[v], line.output + x * channels + first, count);
    }
  }
}

template <Kind kKind>
void slide_by_pixels(const Line& line) {
  constexpr int64_t kPixelsAtOnce = 8;
  constexpr std::array kByVectors = {slide_channels<kKind, 1>, slide_channels<kKind, 2>,
                                     slide_channels<kKind, 3>, slide_channels<kKind, 4>};
  constexpr int64_t kWidest = std::ssize(kByVectors) * kLanes;
  const int64_t pixels = std::ssize(line.window.axes[2].outputs);
  for (int64_t x = 0; x < pixels; x += kPixelsAtOnce) {
    for (int64_t channel = 0; channel < line.window.channels; channel += kWidest) {
      const int64_t count = std::min(line.window.channels - channel, kWidest);
      const int64_t whole = (count - 1) / kLanes;
      kByVectors[whole](line, x, std::min(x + kPixelsAtOnce, pixels), channel,
                        count - whole * kLanes);
    }
  }
}

SlidingFunction line_function(const SlidingWindow& window) {
  switch (window.kind) {
    case Kind::Max:
      return slide_by_pixels<Kind::Max>;
    case Kind::Average:
      return slide_by_pixels<Kind::Average>;
    case Kind::WeightedInHalf:
      return slide_by_pixels<Kind::WeightedInHalf>;
    case Kind::Grouped:
      return slide_by_pixels<Kind::Grouped>;
    default:
      const SlidingFunction by_runs = depthwise_function(window);
      return by_runs != nullptr ? by_runs : slide_by_pixels<Kind::Weighted>;
  }
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(line_function);

namespace {

/// Computes lines of one plane, two at a time where it can, and then calls `finished(y, count)`.
template <typename LineAt, typename Finished>
void slide_lines(const SlidingWindow& window, int64_t begin, int64_t end, const LineAt& line_at,
                 const Finished& finished) {
  const SlidingFunction slide = HWY_DYNAMIC_DISPATCH(line_function)(window);
  const SlidingFunction slide_pair =
      window.kind == SlidingWindow::Kind::Weighted ? depthwise_pair_function(window) : nullptr;
  int64_t y = begin;
  for (; slide_pair != nullptr && y + 2 <= end; y += 2) {
    const SlidingLine lower = line_at(y + 1);
    SlidingLine upper = line_at(y);
    upper.below = &lower;
    slide_pair(upper);
    finished(y, 2);
  }
  for (; y < end; ++y) {
    slide(line_at(y));
    finished(y, 1);
  }
}

}  // namespace

void SlidingWindow::run(const Arguments& arguments, ThreadPool& pool) const {
  const SlidingAxis& deep = axes[0];
  const SlidingAxis& high = axes[1];
  const int64_t height = std::ssize(high.outputs);
  const int64_t pixels = std::ssize(axes[2].outputs);
  const auto run_plane = [&](int64_t plane, int64_t begin, int64_t end) {
    const int64_t z = plane % std::ssize(deep.outputs);
    const int64_t origin = plane / std::ssize(deep.outputs) * images.stride + deep.offset(z, 0);
    const auto line_at = [&](int64_t y) {
      return SlidingLine{*this,
                         arguments,
                         deep.outputs[z],
                         high.outputs[y],
                         origin + high.offset(y, 0),
                         deep.dilation * deep.input_stride,
                         high.dilation * high.input_stride,
                         arguments.output + (plane * height + y) * pixels * channels};
    };
    slide_lines(*this, begin, end, line_at, [&](int64_t y, int64_t count) {
      arguments.epilogue.run(arguments.output,
                             {(plane * height + y) * pixels, count * pixels, 0, channels});
    });
  };
  const int64_t lines = images.size * std::ssize(deep.outputs) * height;
  parallel_runs(pool, lines, pixels * channels * axes[2].kernel, [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin / height; plane * height < end; ++plane) {
      run_plane(plane, std::max<int64_t>(begin - plane * height, 0),
                std::min(end - plane * height, height));
    }
  });
}

void SlidingWindow::run(const LineTask& task) const {
  const SlidingAxis& high = axes[1];
  const Arguments arguments{task.input, task.weights, task.output, task.finish};
  const int64_t line_stride = high.dilation * high.input_stride;
  const int64_t ring_size = task.ring.capacity == LineRing::kWhole
                                ? LineRing::kWhole
                                : task.ring.capacity * high.input_stride;
  const auto line_at = [&](int64_t y) {
    const SlidingAxis::Taps taps = high.outputs[y];
    const int64_t top = y * high.stride - high.pad + taps.begin * high.dilation;
    return SlidingLine{*this,
                       arguments,
                       SlidingAxis::Taps(),
                       taps,
                       task.ring.slot(top) * high.input_stride - taps.begin * line_stride,
                       0,
                       line_stride,
                       task.output + (y - task.begin) * std::ssize(axes[2].outputs) * channels,
                       ring_size};
  };
  slide_lines(*this, task.begin, task.end, line_at, [](int64_t /*y*/, int64_t /*count*/) {});
}

}  // namespace plumb
#endif
