#include "measure/channels.h"

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

namespace plumb {
namespace {

/// Sums are kept in float32, which the compiler can vectorize, for this many rows at a time.
constexpr size_t kRowsPerBlock = 256;

// A channel's bin is a float's exponent and the first two bits of its fraction. The bins span 24
// octaves, of which 6 lie above the first peak.
constexpr uint32_t kCoarseShift = 23 - 2;
constexpr uint32_t kCoarseBins = 24 * 4;
constexpr uint32_t kCoarseBinsBelowPeak = 18 * 4;

/// A tensor seen as rows, each holding all channels at one position of the axes before them.
class ChannelWalk {
 public:
  ChannelWalk(const Shape& shape, size_t axis)
      : rows_(static_cast<size_t>(element_count(std::span(shape).first(axis)))),
        channels_(static_cast<size_t>(shape[axis])),
        inner_(static_cast<size_t>(element_count(std::span(shape).subspan(axis + 1)))) {}

  size_t channels() const { return channels_; }
  double per_channel() const { return static_cast<double>(rows_ * inner_); }

  /// Calls `action(element, channel)` for every element, and `flush()` after each block of them.
  template <typename Action, typename Flush>
  void each(const Action& action, const Flush& flush) const {
    for (size_t row = 0; row < rows_; ++row) {
      if (inner_ == 1) {
        for (size_t channel = 0; channel < channels_; ++channel) {
          action(row * channels_ + channel, channel);
        }
      } else {
        each_in_planes(row, action);
      }
      if (inner_ > 1 || (row + 1) % kRowsPerBlock == 0 || row + 1 == rows_) {
        flush();
      }
    }
  }

  /// Calls `action(element, channel)` for all channels of every `stride`-th position.
  template <typename Action>
  void each_strided(size_t first, size_t stride, const Action& action) const {
    for (size_t position = first; position < rows_ * inner_; position += stride) {
      const size_t start = position / inner_ * channels_ * inner_ + position % inner_;
      for (size_t channel = 0; channel < channels_; ++channel) {
        action(start + channel * inner_, channel);
      }
    }
  }

 private:
  template <typename Action>
  void each_in_planes(size_t row, const Action& action) const {
    for (size_t channel = 0; channel < channels_; ++channel) {
      for (size_t i = 0; i < inner_; ++i) {
        action((row * channels_ + channel) * inner_ + i, channel);
      }
    }
  }

  size_t rows_;
  size_t channels_;
  size_t inner_;
};

/// As much data again holds about one value beyond a channel's extreme. If the tail is exponential,
/// the extremes of two halves lie 2 ln 2 times its mean length apart.
void add_tail(float extreme, float gap, Histogram::Spreader& spreader) {
  constexpr int kPieces = 8;
  const float length = gap / (2 * std::numbers::ln2_v<float>);
  double count = 1 - std::exp(-1);
  for (int piece = 0; piece < kPieces && gap != 0; ++piece, count *= std::exp(-1)) {
    const float inner = extreme + static_cast<float>(piece) * length;
    spreader.add({inner, inner + length, count});
  }
}

void move_into(std::vector<float>& block, std::vector<double>& totals) {
  for (size_t i = 0; i < block.size(); ++i) {
    totals[i] += block[i];
    block[i] = 0;
  }
}

template <typename Function>
std::vector<double> means_of(const Tensor& values, size_t axis, const Function& function) {
  const ChannelWalk walk(values.shape(), axis);
  std::vector<double> means(walk.channels());
  std::vector<float> sums(walk.channels());
  const float* x = values.values<float>().data();
  walk.each([&](size_t i, size_t channel) { sums[channel] += function(x[i]); },
            [&] { move_into(sums, means); });
  for (double& mean : means) {
    mean /= std::max(walk.per_channel(), 1.0);
  }
  return means;
}

}  // namespace

void ChannelStatistics::add(const Tensor& values, size_t axis) {
  const ChannelWalk walk(values.shape(), axis);
  resize(walk.channels());
  std::vector<float> sums(walk.channels());
  std::vector<float> squares(walk.channels());
  const float* x = values.values<float>().data();
  walk.each(
      [&](size_t i, size_t channel) {
        const float value = x[i];
        lows_[channel] = std::min(lows_[channel], value);
        highs_[channel] = std::max(highs_[channel], value);
        sums[channel] += value;
        squares[channel] += value * value;
      },
      [&] {
        move_into(sums, sums_);
        move_into(squares, squares_);
      });
  count_ += walk.per_channel();
}

void ChannelStatistics::merge(const ChannelStatistics& other) {
  resize(std::max(channel_count(), other.channel_count()));
  for (size_t i = 0; i < other.channel_count(); ++i) {
    lows_[i] = std::min(lows_[i], other.lows_[i]);
    highs_[i] = std::max(highs_[i], other.highs_[i]);
    sums_[i] += other.sums_[i];
    squares_[i] += other.squares_[i];
  }
  count_ += other.count_;
}

void ChannelStatistics::resize(size_t channels) {
  lows_.resize(channels);
  highs_.resize(channels);
  sums_.resize(channels);
  squares_.resize(channels);
}

double ChannelStatistics::variance(size_t channel) const {
  return count_ == 0 ? 0
                     : std::max(0.0, squares_[channel] / count_ - mean(channel) * mean(channel));
}

void ChannelHistograms::add(const Tensor& values, size_t axis, size_t first, size_t stride,
                            float peak) {
  const ChannelWalk walk(values.shape(), axis);
  counts_.resize(walk.channels() * 2 * kCoarseBins);
  if (lowest_key_ == 0 && peak > 0) {
    lowest_key_ =
        std::max(std::bit_cast<uint32_t>(peak) >> kCoarseShift, kCoarseBinsBelowPeak + 1) -
        kCoarseBinsBelowPeak;
  }
  const float* x = values.values<float>().data();
  const auto weight = static_cast<float>(stride);
  walk.each_strided(first, stride, [&](size_t i, size_t channel) {
    const auto word = std::bit_cast<uint32_t>(x[i]);
    const uint32_t magnitude = word & 0x7FFFFFFFU;
    const uint32_t key =
        std::clamp(magnitude >> kCoarseShift, lowest_key_, lowest_key_ + kCoarseBins - 1);
    // No branch, since after a ReLU it could not be predicted.
    counts_[(2 * channel + (word >> 31U)) * kCoarseBins + key - lowest_key_] +=
        weight * static_cast<float>(magnitude != 0);
  });
}

double ChannelHistograms::nonzero_count(size_t channel) const {
  const auto bins = std::span(counts_).subspan(2 * channel * kCoarseBins, size_t{2} * kCoarseBins);
  return std::accumulate(bins.begin(), bins.end(), 0.0);
}

Histogram ChannelHistograms::scaled(std::span<const float> factors,
                                    const HalfStatistics& halves) const {
  const auto edge = [&](uint32_t bin) {
    return std::bit_cast<float>((lowest_key_ + bin) << kCoarseShift);
  };
  Histogram::Spreader spreader;
  for (size_t side = 0; side < 2 * factors.size(); ++side) {
    const size_t channel = side / 2;
    const float factor = side % 2 == 0 ? factors[channel] : -factors[channel];
    const auto reach_in = [&](const ChannelStatistics& half) {
      return side % 2 == 0 ? half.high(channel) : -half.low(channel);
    };
    const float reach = std::max(reach_in(halves.front()), reach_in(halves.back()));
    for (uint32_t bin = 0; bin < kCoarseBins; ++bin) {
      if (const float count = counts_[side * kCoarseBins + bin]; count > 0) {
        const float outer = bin + 1 == kCoarseBins ? reach : std::min(edge(bin + 1), reach);
        spreader.add({factor * std::min(edge(bin), outer), factor * outer, count});
      }
    }
    add_tail(factor * reach, factor * std::abs(reach_in(halves.front()) - reach_in(halves.back())),
             spreader);
  }
  return spreader.finish();
}

std::vector<float> peaks_along(const Tensor& values, size_t axis) {
  ChannelStatistics statistics;
  statistics.add(values, axis);
  std::vector<float> peaks;
  for (size_t channel = 0; channel < statistics.channel_count(); ++channel) {
    const bool has_nan = std::isnan(statistics.mean(channel));
    peaks.push_back(has_nan ? std::numeric_limits<float>::infinity()
                            : static_cast<float>(statistics.peak(channel)));
  }
  return peaks;
}

std::vector<double> channel_means(const Tensor& values, size_t axis) {
  return means_of(values, axis, [](float x) { return x; });
}

std::vector<double> rectified_means(const Tensor& values, size_t axis) {
  return means_of(values, axis, [](float x) { return std::max(x, 0.0F); });
}

std::vector<double> positive_shares(const Tensor& values, size_t axis) {
  return means_of(values, axis, [](float x) { return x > 0 ? 1.0F : 0.0F; });
}

void subtract_from_channels(Tensor& values, size_t axis, std::span<const float> amounts) {
  float* x = values.mutable_values<float>().data();
  ChannelWalk(values.shape(), axis)
      .each([&](size_t i, size_t channel) { x[i] -= amounts[channel]; }, [] {});
}

}  // namespace plumb
