#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "measure/histogram.h"
#include "tensor/tensor.h"

namespace plumb {

/// Each channel's extremes, mean and variance, streamed.
class ChannelStatistics {
 public:
  /// `axis` of the float32 tensor runs over the channels.
  void add(const Tensor& values, size_t axis);

  /// The other has as many channels, or has seen nothing.
  void merge(const ChannelStatistics& other);

  size_t channel_count() const { return lows_.size(); }

  /// The least and the greatest value, or zero if that is further out.
  float low(size_t channel) const { return lows_[channel]; }
  float high(size_t channel) const { return highs_[channel]; }
  double peak(size_t channel) const { return std::max(-low(channel), high(channel)); }

  double mean(size_t channel) const { return count_ == 0 ? 0 : sums_[channel] / count_; }
  double variance(size_t channel) const;

  /// How many values each channel has held.
  double count() const { return count_; }

 private:
  void resize(size_t channels);

  std::vector<float> lows_;
  std::vector<float> highs_;
  std::vector<double> sums_;
  std::vector<double> squares_;
  double count_ = 0;
};

/// Those of the earlier half of some samples, and of the later half.
using HalfStatistics = std::array<ChannelStatistics, 2>;

/// A coarse histogram of each channel. From these, the tensor's histogram can be worked out for any
/// factors by which its channels are multiplied, without running the model again.
class ChannelHistograms {
 public:
  /// Counts every `stride`-th position from `first` on, each for `stride` positions. The bins are
  /// laid around `peak`, the largest magnitude so far, on the first call where that is not zero.
  void add(const Tensor& values, size_t axis, size_t first, size_t stride, float peak);

  /// How many of a channel's values were not zero.
  double nonzero_count(size_t channel) const;

  /// `halves` are of the same values, and their extremes bound the outermost bins. The result also
  /// has the tail that other data is expected to add to each channel, which is the longer the more
  /// the two disagree.
  Histogram scaled(std::span<const float> factors, const HalfStatistics& halves) const;

 private:
  std::vector<float> counts_;  // by channel, sign and bin
  uint32_t lowest_key_ = 0;
};

std::vector<double> channel_means(const Tensor& values, size_t axis);

/// For each channel, the mean of what a ReLU would give, and the share of values that it would
/// pass.
std::vector<double> rectified_means(const Tensor& values, size_t axis);
std::vector<double> positive_shares(const Tensor& values, size_t axis);

void subtract_from_channels(Tensor& values, size_t axis, std::span<const float> amounts);

/// The largest magnitude in each slice of a float32 tensor along `axis`; infinite where there is a
/// NaN.
std::vector<float> peaks_along(const Tensor& values, size_t axis);

}  // namespace plumb
