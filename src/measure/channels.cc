#include "measure/channels.h"

#include <cmath>

namespace plumb {
namespace {

/// Sums are kept in float32, which the compiler can vectorize, for this many rows at a time.
constexpr size_t kRowsPerBlock = 256;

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

void move_into(std::vector<float>& block, std::vector<double>& totals) {
  for (size_t i = 0; i < block.size(); ++i) {
    totals[i] += block[i];
    block[i] = 0;
  }
}

}  // namespace

void ChannelStatistics::add(const Tensor& values, size_t axis) {
  const ChannelWalk walk(values.shape(), axis);
  peaks_.resize(walk.channels());
  sums_.resize(walk.channels());
  squares_.resize(walk.channels());
  std::vector<float> sums(walk.channels());
  std::vector<float> squares(walk.channels());
  const float* x = values.values<float>().data();
  walk.each(
      [&](size_t i, size_t channel) {
        const float value = x[i];
        peaks_[channel] = std::max(peaks_[channel], std::abs(value));
        sums[channel] += value;
        squares[channel] += value * value;
      },
      [&] {
        move_into(sums, sums_);
        move_into(squares, squares_);
      });
  count_ += walk.per_channel();
}

double ChannelStatistics::variance(size_t channel) const {
  return count_ == 0 ? 0
                     : std::max(0.0, squares_[channel] / count_ - mean(channel) * mean(channel));
}

std::vector<double> channel_means(const Tensor& values, size_t axis) {
  const ChannelWalk walk(values.shape(), axis);
  std::vector<double> means(walk.channels());
  std::vector<float> sums(walk.channels());
  const float* x = values.values<float>().data();
  walk.each([&](size_t i, size_t channel) { sums[channel] += x[i]; },
            [&] { move_into(sums, means); });
  for (double& mean : means) {
    mean /= std::max(walk.per_channel(), 1.0);
  }
  return means;
}

void subtract_from_channels(Tensor& values, size_t axis, std::span<const float> amounts) {
  float* x = values.mutable_values<float>().data();
  ChannelWalk(values.shape(), axis)
      .each([&](size_t i, size_t channel) { x[i] -= amounts[channel]; }, [] {});
}

}  // namespace plumb
