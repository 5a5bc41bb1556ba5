// Neighbouring windows overlap, so a run of pixels loads each input once for all the taps that read
// it.

#include <algorithm>
#include <optional>

#include "kernels/caches.h"
#include "kernels/highway_config.h"
#include "kernels/parallel.h"
#include "kernels/sliding_line.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/depthwise.cc"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

constexpr int kLongRun = 8;
constexpr int kShortRun = 4;
constexpr int kTallestKernel = 7;

/// What the runs of one line share.
struct Runs {
  const float* input;
  int64_t line_starts[kTallestKernel];
  int64_t lines;
  int64_t pixel_stride;
  const float* weights;
  int64_t channels;
  Finish finish;

  // For two lines at once.
  int64_t first_tap = 0;                ///< Of the upper line, in the first of `line_starts`.
  std::optional<int64_t> lowest_start;  ///< Of the line that only the lower one reads.
  int64_t line_size = 0;
};

/// Adds one line of the input to a run of pixels in each of kLines lines. `taps` are those of the
/// first, and each later one has the taps above. Of the columns that a run spans, counted from
/// `input[start]`, those from `begin` to `end` are not padding.
template <int kKernel, int kStride, int kLines, int kRun>
HWY_INLINE void add_line(const Runs& runs, const float* input, int64_t start, int64_t begin,
                         int64_t end, const float* taps, Vec (*sums)[kRun]) {
  constexpr int kSpan = (kRun - 1) * kStride + kKernel;
  const int64_t pixel_stride = runs.pixel_stride;
  Vec weights[kLines][kKernel];
  PLUMB_UNROLL
  for (int i = 0; i < kLines * kKernel; ++i) {
    weights[i / kKernel][i % kKernel] =
        load(taps + (i % kKernel - i / kKernel * kKernel) * runs.channels);
  }
  PLUMB_UNROLL
  for (int column = 0; column < kSpan; ++column, start += pixel_stride) {
    if ((column < kKernel / 2 && column < begin) ||
        (column >= kSpan - kKernel / 2 && column >= end)) {
      continue;
    }
    const Vec value = load(input + start);
    PLUMB_UNROLL
    for (int i = 0; i < kLines * kRun; ++i) {
      const int tap = column - i % kRun * kStride;
      if (tap >= 0 && tap < kKernel) {
        Vec& sum = sums[i / kRun][i % kRun];
        sum = hn::MulAdd(value, weights[i / kRun][tap], sum);
      }
    }
  }
}

template <int kVectors, int kRun>
HWY_INLINE void write_run(const Vec (*sums)[kRun], const Runs& runs, int64_t channel,
                          float* output) {
  const int64_t channels = runs.channels;
  const Vec low = splat(runs.finish.low);
  const Vec high = splat(runs.finish.high);
  Vec bias[kVectors];
  PLUMB_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const float* biases = runs.finish.bias;
    bias[v] = biases == nullptr ? splat(-0.0F) : load(biases + channel + v * kLanes);
  }
  PLUMB_UNROLL
  for (int i = 0; i < kVectors * kRun; ++i) {
    const int pixel = i / kVectors;
    const int v = i % kVectors;
    store(clamp(hn::Add(sums[v][pixel], bias[v]), low, high),
          output + pixel * channels + channel + v * kLanes);
  }
}

/// Every channel of one run, so many vectors at a time. The last of them overlap those before.
template <int kKernel, int kStride, int kRun, int kVectors>
HWY_NOINLINE void slide_run(const Runs& runs, int64_t start, int64_t begin, int64_t end,
                            float* output) {
  const int64_t channels = runs.channels;
  for (int64_t next = 0; next < channels; next += kVectors * kLanes) {
    const int64_t channel = std::min(next, channels - kVectors * kLanes);
    Vec sums[kVectors][kRun];
    PLUMB_UNROLL
    for (int i = 0; i < kVectors * kRun; ++i) {
      sums[i / kRun][i % kRun] = splat(0);
    }
    const float* taps = runs.weights + channel;
    for (int64_t y = 0; y < runs.lines; ++y, taps += kKernel * channels) {
      PLUMB_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        add_line<kKernel, kStride, 1>(runs, runs.input + v * kLanes,
                                      runs.line_starts[y] + start + channel, begin, end,
                                      taps + v * kLanes, &sums[v]);
      }
    }
    write_run<kVectors>(sums, runs, channel, output);
  }
}

/// The same for a run and the one below it, a vector at a time, where the stride is 1.
template <int kKernel, int kRun>
HWY_NOINLINE void slide_two_runs(const Runs& runs, int64_t start, int64_t begin, int64_t end,
                                 float* output) {
  const int64_t channels = runs.channels;
  for (int64_t next = 0; next < channels; next += kLanes) {
    const int64_t channel = std::min(next, channels - kLanes);
    Vec sums[2][kRun];
    PLUMB_UNROLL
    for (int i = 0; i < 2 * kRun; ++i) {
      sums[i / kRun][i % kRun] = splat(0);
    }
    const float* input = runs.input + channel;
    const float* taps = runs.weights + channel;
    int64_t y = 0;
    if (runs.first_tap == 0) {
      add_line<kKernel, 1, 1>(runs, input, runs.line_starts[y++] + start, begin, end, taps, sums);
      taps += kKernel * channels;
    }
    for (; y < runs.lines; ++y, taps += kKernel * channels) {
      add_line<kKernel, 1, 2>(runs, input, runs.line_starts[y] + start, begin, end, taps, sums);
    }
    if (runs.lowest_start) {
      add_line<kKernel, 1, 1>(runs, input, *runs.lowest_start + start, begin, end,
                              taps - kKernel * channels, sums + 1);
    }
    write_run<1>(sums, runs, channel, output);
    write_run<1>(sums + 1, runs, channel, output + runs.line_size);
  }
}

/// Runs of kRun pixels, and then of one fewer. If those cannot make up the line, the last overlaps
/// another.
template <int kKernel, int kStride, int kRun, auto kLong, auto kShort>
void slide_by_runs(const SlidingLine& line) {
  const SlidingAxis& width = line.window.axes[2];
  const int64_t channels = line.window.channels;
  Runs runs{.input = line.arguments.input,
            .lines = line.height.end - line.height.begin,
            .pixel_stride = width.input_stride,
            .weights = line.arguments.weights + line.height.begin * kKernel * channels,
            .channels = channels,
            .finish = line.arguments.finish};
  for (int64_t y = 0; y < runs.lines; ++y) {
    runs.line_starts[y] = line.start_of(0, line.height.begin + y);
  }
  const int64_t pixels = std::ssize(width.outputs);
  if (line.below != nullptr) {
    runs.first_tap = line.height.begin;
    runs.line_size = pixels * channels;
    if (line.below->height.end == kKernel) {
      runs.lowest_start = line.below->start_of(0, kKernel - 1);
    }
  }
  const int64_t count = divide_up(pixels, kRun);
  const int64_t long_runs = pixels - count * (kRun - 1);
  for (int64_t run = 0, next = 0; run < count; ++run) {
    const bool is_long = run < long_runs;
    const int64_t x = std::min(next, pixels - (kRun - 1));
    const int64_t begin = width.pad - x * kStride;
    (is_long ? kLong : kShort)(runs, width.offset(x, 0), begin, begin + width.input,
                               line.output + x * channels);
    next += is_long ? kRun : kRun - 1;
  }
}

template <int kKernel, int kStride, int kRun, int kVectors>
constexpr SlidingFunction kSlideLine =
    slide_by_runs<kKernel, kStride, kRun, slide_run<kKernel, kStride, kRun, kVectors>,
                  slide_run<kKernel, kStride, kRun - 1, kVectors>>;

template <int kKernel>
constexpr SlidingFunction kSlidePair =
    slide_by_runs<kKernel, 1, kLongRun, slide_two_runs<kKernel, kLongRun>,
                  slide_two_runs<kKernel, kLongRun - 1>>;

template <int kKernel, int kRun, int kVectors>
SlidingFunction function_with(const SlidingWindow& window) {
  const SlidingAxis& wide = window.axes[2];
  if (std::ssize(wide.outputs) < kRun - 1 || window.channels < kVectors * kLanes) {
    return nullptr;
  }
  return wide.stride == 2 ? kSlideLine<kKernel, 2, kRun, kVectors>
                          : kSlideLine<kKernel, 1, kRun, kVectors>;
}

/// Runs of eight and seven make up the common widths, and leave registers for the taps. But where
/// pixels lie so that they compete for a few sets of the cache, a line of it is gone before the
/// next vector can use the rest. Then shorter runs take whole lines at once.
SlidingFunction function_for_three_taps(const SlidingWindow& window) {
  constexpr int kVectorsInLine = kLineFloats / kLanes;
  constexpr int64_t kCompetingStride = 256;
  const SlidingAxis& wide = window.axes[2];
  if constexpr (kLanes > 1 && kVectorsInLine > 1) {
    const bool competes = wide.input_stride * wide.stride % kCompetingStride == 0;
    if (competes || std::ssize(wide.outputs) < kLongRun - 1) {
      return function_with<3, kShortRun, kVectorsInLine>(window);
    }
  }
  return function_with<3, kLongRun, 1>(window);
}

SlidingFunction function_for(const SlidingWindow& window) {
  const auto& [deep, high, wide] = window.axes;
  const int64_t pixels = std::ssize(wide.outputs);
  const int64_t overhang = (pixels - 1) * wide.stride + wide.kernel - wide.pad - wide.input;
  const bool is_flat = deep.kernel == 1 && deep.pad == 0 && deep.outputs.back().end == 1;
  if (!is_flat || high.kernel > kTallestKernel || wide.dilation > 1 || wide.stride > 2 ||
      std::max(wide.pad, overhang) > wide.kernel / 2) {
    return nullptr;
  }
  switch (wide.kernel) {
    case 3:
      return function_for_three_taps(window);
    case 5:
      return function_with<5, kLongRun, 1>(window);
    case kTallestKernel:
      return function_with<kTallestKernel, kLongRun, 1>(window);
    default:
      return nullptr;
  }
}

/// Two runs need 32 registers, and save most where a vector is a whole line of the cache. No window
/// may lie wholly in the padding.
SlidingFunction pair_function_for([[maybe_unused]] const SlidingWindow& window) {
  if constexpr (kLanes == kLineFloats) {
    const auto& [deep, high, wide] = window.axes;
    const auto is_empty = [](const SlidingAxis::Taps& taps) { return taps.begin >= taps.end; };
    if (function_for(window) != nullptr && high.kernel == wide.kernel && high.stride == 1 &&
        wide.stride == 1 && high.dilation == 1 && !is_empty(high.outputs.front()) &&
        !is_empty(high.outputs.back())) {
      return wide.kernel == 3   ? kSlidePair<3>
             : wide.kernel == 5 ? kSlidePair<5>
                                : kSlidePair<kTallestKernel>;
    }
  }
  return nullptr;
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(function_for);
HWY_EXPORT(pair_function_for);

SlidingFunction depthwise_pair_function(const SlidingWindow& window) {
  return HWY_DYNAMIC_DISPATCH(pair_function_for)(window);
}

SlidingFunction depthwise_function(const SlidingWindow& window) {
  return HWY_DYNAMIC_DISPATCH(function_for)(window);
}

}  // namespace plumb
#endif
