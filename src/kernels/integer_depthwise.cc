#include "kernels/integer_depthwise.h"

#include <bit>
#include <numeric>

#include "kernels/highway_config.h"
#include "kernels/integer_tile.h"
#include "kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer_depthwise.cc"
#include <hwy/foreach_target.h>

#include "kernels/byte_writer-inl.h"

#ifndef PLUMB_KERNELS_INTEGER_DEPTHWISE_ONCE
#define PLUMB_KERNELS_INTEGER_DEPTHWISE_ONCE
namespace plumb {
namespace {

/// A block is two vectors of channels. It has a row of so many lanes for each of these, and then
/// one for each pair of taps.
enum BlockRow { kStarts, kMultipliers, kBiases, kCeilings, kFirstPair };

/// The taps of a column are paired from the top down.
constexpr int64_t upright_pair(int64_t side, int64_t column, int64_t pair) {
  return kFirstPair + column * (side / 2) + pair;
}

/// That leaves the last row, where each even column is paired with the one before it.
constexpr int64_t level_pair(int64_t side, int64_t column) {
  return upright_pair(side, side, 0) + column / 2;
}

constexpr int64_t block_rows(int64_t side) {
  return level_pair(side, side - 1) + 1;
}

using LineKernel = void (*)(const IntegerDepthwise::Line& line);

}  // namespace
}  // namespace plumb
#endif

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

#if PLUMB_REAL_VECTORS

using Shorts = hn::Repartition<int16_t, Ints>;
using ShortVec = hn::Vec<Shorts>;
constexpr int64_t kWidth = 2 * kLanes;

/// The open windows of one block of channels. The first is the next to be complete.
template <int kSide, int kStride>
class Slider {
 public:
  static constexpr int kOpen = (kSide + kStride - 1) / kStride;

  HWY_INLINE explicit Slider(const int32_t* block) : block_(block) {
    PLUMB_UNROLL
    for (int window = 0; window < kOpen; ++window) {
      open(window);
    }
  }

  /// Takes the column that is `column` of the first window.
  HWY_INLINE void add(const ShortVec (&levels)[kSide], int column) {
    PLUMB_UNROLL
    for (int pair = 0; pair < kSide / 2; ++pair) {
      PLUMB_UNROLL
      for (int window = 0; window * kStride <= column; ++window) {
        add_pair(window, levels[2 * pair], levels[2 * pair + 1],
                 upright_pair(kSide, column - window * kStride, pair));
      }
    }
    PLUMB_UNROLL
    for (int window = 0; window * kStride <= column; ++window) {
      if ((column - window * kStride) % 2 == 0) {
        add_pair(window, last_, levels[kSide - 1], level_pair(kSide, column - window * kStride));
      }
    }
    last_ = levels[kSide - 1];
  }

  /// Gives up the sums of the first window, and opens another.
  HWY_INLINE void advance(int32_t* sums) {
    hn::Store(sums_[0][0], Ints(), sums);
    hn::Store(sums_[0][1], Ints(), sums + kLanes);
    PLUMB_UNROLL
    for (int window = 1; window < kOpen; ++window) {
      sums_[window - 1][0] = sums_[window][0];
      sums_[window - 1][1] = sums_[window][1];
    }
    open(kOpen - 1);
  }

 private:
  HWY_INLINE IntVec at(int64_t row, int half) const {
    return hn::LoadU(Ints(), block_ + row * kWidth + half * kLanes);
  }

  HWY_INLINE void open(int window) {
    sums_[window][0] = at(kStarts, 0);
    sums_[window][1] = at(kStarts, 1);
  }

  HWY_INLINE void add_pair(int window, ShortVec a, ShortVec b, int64_t row) {
    const IntVec lower = hn::BitCast(Ints(), hn::InterleaveLower(Shorts(), a, b));
    const IntVec upper = hn::BitCast(Ints(), hn::InterleaveUpper(Shorts(), a, b));
    sums_[window][0] = pair_products_plus(lower, at(row, 0), sums_[window][0]);
    sums_[window][1] = pair_products_plus(upper, at(row, 1), sums_[window][1]);
  }

  const int32_t* block_;
  IntVec sums_[kOpen][2];
  ShortVec last_ = hn::Zero(Shorts());
};

/// Requantizes the sums of so many pixels. Their long chain of latencies would hold up the sliding,
/// so this is a loop of its own.
HWY_INLINE void finish(const IntegerDepthwise::Line& line, const int32_t* block,
                       const int32_t* sums, int64_t pixels, std::byte* results) {
  const auto floats = [&](BlockRow row, int half) HWY_ATTR {
    return hn::BitCast(Floats(), hn::LoadU(Ints(), block + row * kWidth + half * kLanes));
  };
  const Vec multipliers[] = {floats(kMultipliers, 0), floats(kMultipliers, 1)};
  const Vec biases[] = {floats(kBiases, 0), floats(kBiases, 1)};
  const ByteWriter<2, true> writer(line.rule.dtype, line.rule.zero_point, line.rule.floor,
                                   {floats(kCeilings, 0), floats(kCeilings, 1)});
  const int64_t channels = line.shape.channels;
  for (int64_t x = 0; x < pixels; ++x) {
    Vec steps[2];
    PLUMB_UNROLL
    for (int half = 0; half < 2; ++half) {
      const IntVec sum = hn::Load(Ints(), sums + x * kWidth + half * kLanes);
      steps[half] = fused_mul_add(hn::ConvertTo(Floats(), sum), multipliers[half], biases[half]);
    }
    writer.write(steps, reinterpret_cast<uint8_t*>(results) + x * channels, kWidth);
  }
}

/// Computes the sums of the pixels from `begin` up to `end`. The windows before those are open at
/// the start, to bring in the early columns, and their sums go just before `sums`.
template <typename Level, int kSide, int kStride>
HWY_INLINE void slide(const IntegerDepthwise::Line& line, const int32_t* block, int64_t channel,
                      int64_t begin, int64_t end, int32_t* sums) {
  const SquareWindows::Axis across = line.shape.across;
  const ShortVec padding = hn::Set(Shorts(), static_cast<int16_t>(line.shape.zero_point));
  const Level* rows[kSide];
  PLUMB_UNROLL
  for (int row = 0; row < kSide; ++row) {
    rows[row] = reinterpret_cast<const Level*>(line.rows[row]) + channel;
  }

  Slider<kSide, kStride> slider(block);
  for (int64_t x = begin + 1 - slider.kOpen; x < end; ++x) {
    PLUMB_UNROLL
    for (int column = kSide - kStride; column < kSide; ++column) {
      const int64_t place = x * kStride - across.padding + column;
      const bool is_inside = static_cast<uint64_t>(place) < static_cast<uint64_t>(across.input);
      ShortVec levels[kSide];
      PLUMB_UNROLL
      for (int row = 0; row < kSide; ++row) {
        const hn::Rebind<Level, Shorts> narrow;
        levels[row] =
            HWY_LIKELY(is_inside)
                ? hn::PromoteTo(Shorts(), hn::LoadU(narrow, rows[row] + place * across.pitch))
                : padding;
      }
      slider.add(levels, column);
    }
    slider.advance(sums + (x - begin) * kWidth);
  }
}

template <typename Level, int kSide, int kStride>
void run_line(const IntegerDepthwise::Line& line) {
  constexpr int64_t kStretch = 64;  // in pixels
  HWY_ALIGN int32_t room[(kSide + kStretch) * kWidth];
  int32_t* sums = room + kSide * kWidth;
  const int64_t channels = line.shape.channels;
  for (int64_t begin = 0; begin < line.shape.across.output; begin += kStretch) {
    const int64_t end = std::min(begin + kStretch, line.shape.across.output);
    const int32_t* block = line.blocks;
    for (int64_t next = 0; next < channels; next += kWidth) {
      const int64_t channel = std::min(next, channels - kWidth);
      slide<Level, kSide, kStride>(line, block, channel, begin, end, sums);
      finish(line, block, sums, end - begin, line.results + begin * channels + channel);
      block += block_rows(kSide) * kWidth;
    }
  }
}

template <typename Level>
LineKernel line_kernel_for(int64_t side, int64_t stride) {
  if (side == 3) {
    return stride == 1 ? run_line<Level, 3, 1> : run_line<Level, 3, 2>;
  }
  return stride == 1 ? run_line<Level, 5, 1> : run_line<Level, 5, 2>;
}

LineKernel line_kernel(const SquareWindows& shape) {
  if ((shape.side != 3 && shape.side != 5) || shape.stride > 2 || shape.channels < kWidth ||
      size_of(shape.dtype) != 1) {
    return nullptr;
  }
  return shape.dtype == DType::Int8 ? line_kernel_for<int8_t>(shape.side, shape.stride)
                                    : line_kernel_for<uint8_t>(shape.side, shape.stride);
}

#else

LineKernel line_kernel(const SquareWindows& /*shape*/) {
  return nullptr;
}

#endif

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(line_kernel);

bool IntegerDepthwise::can_run(const SquareWindows& shape) {
  return HWY_DYNAMIC_DISPATCH(line_kernel)(shape) != nullptr;
}

IntegerDepthwise::IntegerDepthwise(const SquareWindows& shape, std::span<const int16_t> weights,
                                   const Requantization& rule)
    : shape_(shape),
      rule_{rule.dtype, rule.zero_point, rule.floor},
      padding_(shape.line_of_zeros()) {
  const int64_t width = 2 * integer_kernels().lanes;
  const int64_t taps = shape.side * shape.side;
  blocks_ = Tensor(DType::Int32, {divide_up(shape.channels, width), block_rows(shape.side), width});
  int32_t* block = blocks_.mutable_values<int32_t>().data();
  // The last block overlaps the one before it, so that none is partial.
  for (int64_t next = 0; next < shape.channels; next += width) {
    for (int64_t i = 0; i < width; ++i) {
      // Interleaving deals the channels to the two vectors in fours.
      const int64_t lane = i / 4 % 2 * (width / 2) + i / 8 * 4 + i % 4;
      const int64_t channel = std::min(next, shape.channels - width) + i;
      pack_channel(weights.subspan(channel * taps, taps), rule, channel, block + lane, width);
    }
    block += block_rows(shape.side) * width;
  }
}

void IntegerDepthwise::pack_channel(std::span<const int16_t> weights, const Requantization& rule,
                                    int64_t channel, int32_t* to, int64_t width) const {
  const int64_t side = shape_.side;
  const auto put_pair = [&](int64_t row, int16_t first, int16_t second) {
    to[row * width] = std::bit_cast<int32_t>(std::array{first, second});
  };
  to[kStarts * width] = -shape_.zero_point * std::accumulate(weights.begin(), weights.end(), 0);
  to[kMultipliers * width] = std::bit_cast<int32_t>(rule.multipliers[channel]);
  to[kBiases * width] = std::bit_cast<int32_t>(rule.biases[channel]);
  to[kCeilings * width] = std::bit_cast<int32_t>(rule.ceilings[channel]);
  for (int64_t column = 0; column < side; ++column) {
    for (int64_t pair = 0; pair < side / 2; ++pair) {
      const int64_t tap = 2 * pair * side + column;
      put_pair(upright_pair(side, column, pair), weights[tap], weights[tap + side]);
    }
  }
  const auto last_row = weights.last(side);
  for (int64_t column = 0; column < side; column += 2) {
    put_pair(level_pair(side, column), column > 0 ? last_row[column - 1] : 0, last_row[column]);
  }
}

void IntegerDepthwise::run(const std::byte* images, std::byte* results, ThreadPool& pool) const {
  const LineKernel kernel = HWY_DYNAMIC_DISPATCH(line_kernel)(shape_);
  const SquareWindows::Axis& down = shape_.down;
  const int64_t line_size = shape_.across.output * shape_.channels;
  parallel_runs(pool, shape_.images * down.output, line_size, [&](int64_t begin, int64_t end) {
    Line line{shape_, rule_, blocks_.values<int32_t>().data()};
    for (int64_t index = begin; index < end; ++index) {
      const std::byte* image = images + index / down.output * shape_.image_pitch;
      for (int64_t row = 0; row < shape_.side; ++row) {
        const int64_t y = index % down.output * shape_.stride - down.padding + row;
        line.rows[row] = y >= 0 && y < down.input ? image + y * down.pitch : padding_.data();
      }
      line.results = results + index * line_size;
      kernel(line);
    }
  });
}

}  // namespace plumb
#endif
