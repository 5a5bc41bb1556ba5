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

constexpr int64_t kStretch = 64;  // the most pixels in a Line

using LineKernel = IntegerDepthwise::LineKernel;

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

/// Whether there may be fewer channels than a block has. Only AVX-512 masks bytes for nothing.
constexpr bool kTakesFewChannels = HWY_TARGET == HWY_AVX3;

/// The open windows of one block of channels. The first is the next to be complete.
template <int kSide, int kStride, bool kDots>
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
    sums_[window][0] = add_products(sums_[window][0], lower, at(row, 0));
    sums_[window][1] = add_products(sums_[window][1], upper, at(row, 1));
  }

  static HWY_INLINE IntVec add_products(IntVec sums, IntVec levels, IntVec weights) {
    return kDots ? add_pair_products<kDots>(sums, levels, weights)
                 : pair_products_plus(levels, weights, sums);
  }

  const int32_t* block_;
  IntVec sums_[kOpen][2];
  ShortVec last_ = hn::Zero(Shorts());
};

/// Stores the first `count` floats of two vectors that take turns four lanes at a time.
HWY_INLINE void store_in_order(Vec a, Vec b, float* to, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  const __m512i lower = _mm512_setr_epi32(0, 1, 2, 3, 16, 17, 18, 19, 4, 5, 6, 7, 20, 21, 22, 23);
  const __m512i upper = _mm512_add_epi32(lower, _mm512_set1_epi32(8));
  const Vec first{_mm512_permutex2var_ps(a.raw, lower, b.raw)};
  const Vec second{_mm512_permutex2var_ps(a.raw, upper, b.raw)};
#elif HWY_TARGET == HWY_AVX2
  const Vec first = hn::ConcatLowerLower(Floats(), b, a);
  const Vec second = hn::ConcatUpperUpper(Floats(), b, a);
#else
  const Vec first = a;
  const Vec second = b;
#endif
  store_some(first, to, count);
  if (count > kLanes) {
    store_some(second, to + kLanes, count - kLanes);
  }
}

/// Requantizes the sums of one block, whose first channel is `column` of the results. Their long
/// chain of latencies would hold up the sliding, so this is a loop of its own.
HWY_NOINLINE void finish(const IntegerDepthwise::Line& line, const int32_t* block,
                         const int32_t* sums, int64_t column) {
  const auto floats = [&](BlockRow row, int half) HWY_ATTR {
    return hn::BitCast(Floats(), hn::LoadU(Ints(), block + row * kWidth + half * kLanes));
  };
  const Vec multipliers[] = {floats(kMultipliers, 0), floats(kMultipliers, 1)};
  const Vec biases[] = {floats(kBiases, 0), floats(kBiases, 1)};
  const Vec ceilings[] = {floats(kCeilings, 0), floats(kCeilings, 1)};
  const auto scaled = [&](int64_t x, int half) HWY_ATTR {
    const IntVec sum = hn::Load(Ints(), sums + x * kWidth + half * kLanes);
    return fused_mul_add(hn::ConvertTo(Floats(), sum), multipliers[half], biases[half]);
  };
  const SumBlock results = line.results;
  const int64_t count = kTakesFewChannels ? std::min(results.columns, kWidth) : kWidth;
  if (line.rule.dtype == DType::Float32) {
    const Vec floor = splat(line.rule.floor);
    float* to = reinterpret_cast<float*>(results.results) + column;
    for (int64_t x = 0; x < results.rows; ++x, to += results.result_stride) {
      store_in_order(clamp(scaled(x, 0), floor, ceilings[0]),
                     clamp(scaled(x, 1), floor, ceilings[1]), to, count);
    }
    return;
  }
  const ByteWriter<2, true> writer(line.rule.dtype, line.rule.zero_point, line.rule.floor,
                                   ceilings);
  uint8_t* to = reinterpret_cast<uint8_t*>(results.results) + column;
  for (int64_t x = 0; x < results.rows; ++x, to += results.result_stride) {
    writer.write({scaled(x, 0), scaled(x, 1)}, to, count);
  }
}

/// The levels of a block of channels, or of all `channels` if there are fewer.
template <typename Level>
HWY_INLINE ShortVec load_block(const Level* from, [[maybe_unused]] int64_t channels) {
  const hn::Rebind<Level, Shorts> narrow;
  if constexpr (kTakesFewChannels) {
    const auto present = hn::FirstN(narrow, static_cast<size_t>(std::min(channels, kWidth)));
    return hn::PromoteTo(Shorts(), hn::MaskedLoad(present, narrow, from));
  } else {
    return hn::PromoteTo(Shorts(), hn::LoadU(narrow, from));
  }
}

/// Computes the sums of the pixels from `begin` up to `end`. The windows before those are open at
/// the start, to bring in the early columns, and their sums go just before `sums`.
template <typename Level, int kSide, int kStride, bool kDots>
HWY_INLINE void slide(const IntegerDepthwise::Line& line, const int32_t* block, int64_t channel,
                      int64_t begin, int64_t end, int32_t* sums) {
  const SquareWindows::Axis across = line.shape.across;
  const ShortVec padding = hn::Set(Shorts(), static_cast<int16_t>(line.shape.zero_point));
  const Level* rows[kSide];
  PLUMB_UNROLL
  for (int row = 0; row < kSide; ++row) {
    rows[row] = reinterpret_cast<const Level*>(line.rows[row]) + channel;
  }

  const int64_t channels = line.shape.channels;
  Slider<kSide, kStride, kDots> slider(block);
  for (int64_t x = begin + 1 - slider.kOpen; x < end; ++x) {
    PLUMB_UNROLL
    for (int column = kSide - kStride; column < kSide; ++column) {
      const int64_t place = x * kStride - across.padding + column;
      const bool is_inside = static_cast<uint64_t>(place) < static_cast<uint64_t>(across.input);
      ShortVec levels[kSide];
      PLUMB_UNROLL
      for (int row = 0; row < kSide; ++row) {
        levels[row] = HWY_LIKELY(is_inside) ? load_block(rows[row] + place * across.pitch, channels)
                                            : padding;
      }
      slider.add(levels, column);
    }
    slider.advance(sums + (x - begin) * kWidth);
  }
}

template <typename Level, int kSide, int kStride, bool kDots>
void run_line(const IntegerDepthwise::Line& line) {
  HWY_ALIGN int32_t room[(kSide + kStretch) * kWidth];
  int32_t* sums = room + kSide * kWidth;
  const SumBlock& results = line.results;
  const int32_t* block = line.blocks;
  for (int64_t next = 0; next < results.columns; next += kWidth) {
    const int64_t column = std::min(next, std::max<int64_t>(results.columns - kWidth, 0));
    slide<Level, kSide, kStride, kDots>(line, block, results.first_channel + column,
                                        line.first_pixel, line.first_pixel + results.rows, sums);
    finish(line, block, sums, column);
    block += block_rows(kSide) * kWidth;
  }
}

template <typename Level, bool kDots>
LineKernel line_kernel_for(const SquareWindows& shape) {
  if (shape.side == 3) {
    return shape.stride == 1 ? run_line<Level, 3, 1, kDots> : run_line<Level, 3, 2, kDots>;
  }
  return shape.stride == 1 ? run_line<Level, 5, 1, kDots> : run_line<Level, 5, 2, kDots>;
}

template <typename Level>
LineKernel line_kernel_for(const SquareWindows& shape) {
  // Only x86's dot products have a form for int16.
  return has_dots() ? line_kernel_for<Level, PLUMB_X86_VECTORS>(shape)
                    : line_kernel_for<Level, false>(shape);
}

LineKernel line_kernel(const SquareWindows& shape) {
  if ((shape.side != 3 && shape.side != 5) || shape.stride > 2 ||
      (shape.channels < kWidth && !kTakesFewChannels) || size_of(shape.dtype) != 1) {
    return nullptr;
  }
  return shape.dtype == DType::Int8 ? line_kernel_for<int8_t>(shape)
                                    : line_kernel_for<uint8_t>(shape);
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
      kernel_(HWY_DYNAMIC_DISPATCH(line_kernel)(shape)),
      block_width_(2 * integer_kernels().lanes),
      padding_(shape.line_of_zeros()) {
  const int64_t width = block_width_;
  const int64_t taps = shape.side * shape.side;
  blocks_ = Tensor(DType::Int32, {divide_up(shape.channels, width), block_rows(shape.side), width});
  int32_t* block = blocks_.mutable_values<int32_t>().data();
  // The last block overlaps the one before it, so that none is partial.
  for (int64_t next = 0; next < shape.channels; next += width) {
    for (int64_t i = 0; i < std::min(width, shape.channels); ++i) {
      // Interleaving deals the channels to the two vectors in fours.
      const int64_t lane = i / 4 % 2 * (width / 2) + i / 8 * 4 + i % 4;
      const int64_t channel = std::min(next, std::max<int64_t>(shape.channels - width, 0)) + i;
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

void IntegerDepthwise::run_line(const std::byte* image, const LineRing& ring, int64_t y,
                                const IntegerResults& results, int64_t first_row) const {
  const SquareWindows::Axis& down = shape_.down;
  Line line{shape_, rule_};
  for (int64_t row = 0; row < shape_.side; ++row) {
    const int64_t read = y * shape_.stride - down.padding + row;
    const bool is_inside = read >= 0 && read < down.input;
    line.rows[row] = is_inside ? image + ring.slot(read) * down.pitch : padding_.data();
  }

  // A part has as many blocks as the scratch holds, and the last two blocks are in one part.
  constexpr int64_t kScratchSize = kStretch * 96;
  alignas(64) std::array<float, kScratchSize> scratch;
  const int64_t channels = shape_.channels;
  const int64_t pixels = shape_.across.output;
  const int64_t stretch = divide_up(pixels, divide_up(pixels, kStretch));
  const int64_t most_columns = kScratchSize / stretch / block_width_ * block_width_;
  for (line.first_pixel = 0; line.first_pixel < pixels; line.first_pixel += stretch) {
    Region region{first_row + line.first_pixel, std::min(stretch, pixels - line.first_pixel)};
    for (; region.column < channels; region.column += region.columns) {
      const int64_t left = channels - region.column;
      region.columns = left <= most_columns ? left : most_columns - block_width_;
      line.blocks = blocks_.values<int32_t>().data() + region.column * block_rows(shape_.side);
      line.results = results.place(rule_, region, channels, scratch.data(), region.columns);
      kernel_(line);
      results.finish(region, line.results);
    }
  }
}

void IntegerDepthwise::run(const std::byte* images, const IntegerResults& results,
                           ThreadPool& pool) const {
  const int64_t lines = shape_.down.output;
  const int64_t pixels = shape_.across.output;
  parallel_runs(pool, shape_.images * lines, pixels * shape_.channels,
                [&](int64_t begin, int64_t end) {
                  for (int64_t index = begin; index < end; ++index) {
                    run_line(images + index / lines * shape_.image_pitch, LineRing(), index % lines,
                             results, index * pixels);
                  }
                });
}

}  // namespace plumb
#endif
