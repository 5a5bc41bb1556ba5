#include "quantize/tuning/profiles.h"

#include <algorithm>
#include <cmath>

namespace plumb {

TensorStatistics ChannelProfile::scaled(const TensorStatistics& whole,
                                        std::span<const float> factors) const {
  ValueSummary summary;
  for (size_t i = 0; i < factors.size(); ++i) {
    const double mean_square = statistics.variance(i) + std::pow(statistics.mean(i), 2);
    const auto [least, most] =
        std::minmax({factors[i] * statistics.low(i), factors[i] * statistics.high(i)});
    summary.merge({.min = least,
                   .max = most,
                   .sum_of_squares = std::pow(factors[i], 2) * mean_square * statistics.count()});
  }
  TensorStatistics result{.histogram = histograms.scaled(factors, halves),
                          .peaks = whole.peaks,
                          .inverse_peaks = whole.inverse_peaks,
                          .shape = whole.shape};
  result.range.add(summary, static_cast<int64_t>(statistics.count()) * std::ssize(factors));
  // Which sample is the loudest, and by how much, is taken to stay the same.
  const double growth = result.range.peak() / whole.range.peak();
  result.peaks.first *= growth;
  result.peaks.second *= growth;
  return result;
}

Profiles::Profiles(const Graph& graph, const Layout& layout, std::span<const ChannelGroup> groups,
                   const Scheme& scheme, size_t sample_count)
    : sample_count_(sample_count), moments_(layout.layers.size()) {
  for (const ChannelGroup& group : groups) {
    for (const ChannelGroup::Member& member : group.members) {
      const size_t tensor = layout.tensor_of[member.value];
      if (tensor != kNone && layout.tensors[tensor].root == member.value) {
        channels_[member.value].axis = member.axis;
        expected_[member.value] = {member.rank, member.channels.size()};
      }
    }
  }
  const Eigen::Index block_size = choose_block_size(graph, layout, scheme.weight_bits);
  for (size_t i = 0; i < layout.layers.size() && scheme.weight_bits <= 8; ++i) {
    if (InputMoments::suits(graph, layout.layers[i])) {
      moments_[i].emplace(graph, layout.layers[i], block_size, sample_count);
      readers_.emplace(graph.node(layout.layers[i].node).inputs.front(), i);
    }
  }
}

void Profiles::watch(ValueId id, const Observed& value, size_t sample) {
  for (auto [reader, end] = readers_.equal_range(id); reader != end; ++reader) {
    InputMoments& moments = moments_[reader->second].value();
    moments.add(value);
    if (sample + 1 == sample_count_) {
      moments.finish();
    }
  }
  const auto found = channels_.find(id);
  if (found == channels_.end()) {
    return;
  }
  ChannelProfile& profile = found->second;
  const Shape shape = value.shape();
  const auto [rank, channels] = expected_[id];
  profile.is_steady = profile.is_steady && shape.size() == rank &&
                      static_cast<size_t>(shape[profile.axis]) == channels;
  if (!profile.is_steady) {
    return;
  }
  const size_t axis = stored_axis(value, static_cast<int64_t>(profile.axis));
  ChannelStatistics& half = profile.halves.at(2 * sample / sample_count_);
  half.add(value.stored, axis);
  if (sample + 1 == sample_count_) {
    profile.statistics = profile.halves.front();
    profile.statistics.merge(profile.halves.back());
  }
  for (size_t i = 0; i < channels; ++i) {
    profile.peak = std::max(profile.peak, static_cast<float>(half.peak(i)));
  }
  profile.is_steady = std::isfinite(profile.peak);
  const size_t stride = histogram_stride(static_cast<size_t>(value.stored.size()), sample_count_);
  profile.histograms.add(value.stored, axis, sample % stride, stride, profile.peak);
}

const ChannelProfile* Profiles::channels(ValueId id) const {
  const auto found = channels_.find(id);
  return found == channels_.end() ? nullptr : &found->second;
}

const InputMoments* Profiles::moments(size_t layer) const {
  const std::optional<InputMoments>& moments = moments_[layer];
  return moments && moments->is_usable() ? &*moments : nullptr;
}

}  // namespace plumb
