#pragma once

#include <span>
#include <vector>

#include "tensor/tensor.h"

namespace plumb {

/// Each channel's peak, mean and variance, streamed.
class ChannelStatistics {
 public:
  /// `axis` of the float32 tensor runs over the channels.
  void add(const Tensor& values, size_t axis);

  size_t channel_count() const { return peaks_.size(); }
  double peak(size_t channel) const { return peaks_[channel]; }
  double mean(size_t channel) const { return count_ == 0 ? 0 : sums_[channel] / count_; }
  double variance(size_t channel) const;

 private:
  std::vector<float> peaks_;
  std::vector<double> sums_;
  std::vector<double> squares_;
  double count_ = 0;  // of values in each channel
};

std::vector<double> channel_means(const Tensor& values, size_t axis);
void subtract_from_channels(Tensor& values, size_t axis, std::span<const float> amounts);

}  // namespace plumb
