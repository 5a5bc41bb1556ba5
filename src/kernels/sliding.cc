#include "kernels/sliding.h"

#include <algorithm>

#include "kernels/highway_config.h"
#include "kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/sliding.cc"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

using Kind = SlidingWindow::Kind;
using Taps = SlidingAxis::Taps;

/// One line of the output, and the lines of the input that its windows cover.
struct Line {
  const SlidingWindow& window;
  const SlidingWindow::Arguments& arguments;
  Taps depth;
  Taps height;
  int64_t origin;  // where the line under the kernel's first tap starts, or would
  int64_t plane_stride;
  int64_t line_stride;
  float* output;

  int64_t start_of(int64_t z, int64_t y) const {
    return origin + z * plane_stride + y * line_stride;
  }

  int64_t first_tap_of(int64_t z, int64_t y) const {
    return (z * window.axes[1].kernel + y) * window.axes[2].kernel;
  }
};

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

// Neighbouring windows overlap, so a run of pixels loads each input once for all the taps that
// read it. Seven divides the widths of the common classifiers, and leaves registers for the taps.
constexpr int kRun = 7;

/// Adds one line of taps to a run of pixels. Of the columns that it spans, counted from
/// `input[start]`, those from `begin` to `end` are not padding.
template <int kKernel, int kStride>
HWY_INLINE void add_line(const float* input, int64_t start, int64_t input_stride, int64_t begin,
                         int64_t end, const Vec (&weights)[kKernel], Vec (&sums)[kRun]) {
  constexpr int kSpan = (kRun - 1) * kStride + kKernel;
  PLUMB_UNROLL
  for (int column = 0; column < kSpan; ++column, start += input_stride) {
    if ((column < kKernel / 2 && column < begin) ||
        (column >= kSpan - kKernel / 2 && column >= end)) {
      continue;
    }
    const Vec value = load(input + start);
    PLUMB_UNROLL
    for (int pixel = 0; pixel < kRun; ++pixel) {
      const int tap = column - pixel * kStride;
      if (tap >= 0 && tap < kKernel) {
        sums[pixel] = hn::MulAdd(value, weights[tap], sums[pixel]);
      }
    }
  }
}

/// The last run of a line, and the last vector of a pixel, overlap those before them.
template <int kKernel, int kStride>
void slide_by_runs(const Line& line) {
  const SlidingAxis& width = line.window.axes[2];
  const int64_t channels = line.window.channels;
  const int64_t pixels = std::ssize(width.outputs);
  const int64_t input_stride = width.input_stride;
  const int64_t line_stride = line.line_stride;
  const int64_t lines = line.height.end - line.height.begin;
  const float* input = line.arguments.input;
  const float* first_weights = line.arguments.weights + line.height.begin * kKernel * channels;
  const Finish finish = line.arguments.finish;
  for (int64_t run = 0; run < pixels; run += kRun) {
    const int64_t x = std::min(run, pixels - kRun);
    const int64_t begin = width.pad - x * kStride;
    const int64_t end = begin + width.input;
    const int64_t start = line.start_of(0, line.height.begin) + width.offset(x, 0);
    float* output = line.output + x * channels;
    for (int64_t next = 0; next < channels; next += kLanes) {
      const int64_t channel = std::min(next, channels - kLanes);
      Vec sums[kRun];
      PLUMB_UNROLL
      for (Vec& sum : sums) {
        sum = splat(0);
      }
      const float* taps = first_weights + channel;
      for (int64_t y = 0; y < lines; ++y) {
        Vec weights[kKernel];
        PLUMB_UNROLL
        for (int tap = 0; tap < kKernel; ++tap, taps += channels) {
          weights[tap] = load(taps);
        }
        add_line<kKernel, kStride>(input, start + y * line_stride + channel, input_stride, begin,
                                   end, weights, sums);
      }
      PLUMB_UNROLL
      for (Vec& sum : sums) {
        sum = finished(sum, finish, channel, kLanes);
      }
      PLUMB_UNROLL
      for (int pixel = 0; pixel < kRun; ++pixel) {
        store(sums[pixel], output + pixel * channels + channel);
      }
    }
  }
}

using LineFunction = void (*)(const Line&);

LineFunction depthwise_function(const SlidingWindow& window) {
  const auto& [deep, high, wide] = window.axes;
  const int64_t pixels = std::ssize(wide.outputs);
  const int64_t overhang = (pixels - 1) * wide.stride + wide.kernel - wide.pad - wide.input;
  const bool fits_runs = deep.kernel == 1 && deep.pad == 0 && deep.outputs.back().end == 1 &&
                         wide.dilation == 1 && wide.stride <= 2 &&
                         std::max(wide.pad, overhang) <= wide.kernel / 2 && pixels >= kRun &&
                         window.channels >= kLanes;
  const bool is_strided = wide.stride == 2;
  if (fits_runs && wide.kernel == 3) {
    return is_strided ? slide_by_runs<3, 2> : slide_by_runs<3, 1>;
  }
  if (fits_runs && wide.kernel == 5) {
    return is_strided ? slide_by_runs<5, 2> : slide_by_runs<5, 1>;
  }
  if (fits_runs && wide.kernel == 7 && !is_strided) {
    return slide_by_runs<7, 1>;
  }
  return slide_by_pixels<Kind::Weighted>;
}

LineFunction line_function(const SlidingWindow& window) {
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
      return depthwise_function(window);
  }
}

void slide_lines(const SlidingWindow& window, const SlidingWindow::Arguments& arguments,
                 int64_t begin, int64_t end) {
  const LineFunction slide = line_function(window);
  const auto& [deep, high, wide] = window.axes;
  const int64_t pixels = std::ssize(wide.outputs);
  for (int64_t index = begin; index < end; ++index) {
    const int64_t y = index % std::ssize(high.outputs);
    const int64_t plane = index / std::ssize(high.outputs);
    const int64_t z = plane % std::ssize(deep.outputs);
    const int64_t image = plane / std::ssize(deep.outputs);
    slide({window, arguments, deep.outputs[z], high.outputs[y],
           image * window.images.stride + deep.offset(z, 0) + high.offset(y, 0),
           deep.dilation * deep.input_stride, high.dilation * high.input_stride,
           arguments.output + index * pixels * window.channels});
    arguments.epilogue.run(arguments.output, {index * pixels, pixels, 0, window.channels});
  }
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(slide_lines);

void SlidingWindow::run(const Arguments& arguments, ThreadPool& pool) const {
  const int64_t lines = images.size * std::ssize(axes[0].outputs) * std::ssize(axes[1].outputs);
  parallel_runs(pool, lines, std::ssize(axes[2].outputs) * channels * axes[2].kernel,
                [&](int64_t begin, int64_t end) {
                  HWY_DYNAMIC_DISPATCH(slide_lines)(*this, arguments, begin, end);
                });
}

}  // namespace plumb
#endif
