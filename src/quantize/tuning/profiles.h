#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "measure/channels.h"
#include "quantize/channels/channel_groups.h"
#include "quantize/statistics.h"
#include "quantize/weights/input_moments.h"

namespace plumb {

struct ChannelProfile {
  size_t axis = 0;
  ChannelStatistics statistics;
  HalfStatistics halves;
  ChannelHistograms histograms;
  float peak = 0;
  bool is_steady = true;  ///< Its channels were finite, and as many on every sample.

  /// The statistics that the tensor would have had with its channels multiplied by `factors`.
  TensorStatistics scaled(const TensorStatistics& whole, std::span<const float> factors) const;
};

/// What tuning needs to know of the calibration data, beyond each tensor's statistics. It follows
/// from these for any balancing of channels, so the float model is run only once.
class Profiles final : public TensorWatcher {
 public:
  /// The layout must outlive it. It takes at least two samples.
  Profiles(const Graph& graph, const Layout& layout, std::span<const ChannelGroup> groups,
           const Scheme& scheme, size_t sample_count);

  void watch(ValueId id, const Observed& value, size_t sample) override;

  /// Null unless the value is a rounded tensor of a group, and not a copy.
  const ChannelProfile* channels(ValueId id) const;

  /// Null if the layer's inputs are not known.
  const InputMoments* moments(size_t layer) const;

 private:
  size_t sample_count_;
  std::map<ValueId, ChannelProfile> channels_;
  std::map<ValueId, std::pair<size_t, size_t>> expected_;  // each one's rank and channels
  std::vector<std::optional<InputMoments>> moments_;
  std::multimap<ValueId, size_t> readers_;
};

}  // namespace plumb
