#pragma once

// Pairs of convolutions between which each channel can be scaled by itself: the first's filter is
// multiplied by a factor, and the second's weights for that channel are divided by it.

#include <span>
#include <vector>

#include "quantize/plan.h"

namespace plumb {

/// A copy of a convolution's weights and bias, to be edited by channel.
class Filters {
 public:
  Filters(const Graph& graph, const Node& conv);

  size_t output_count() const { return outputs_; }
  size_t input_count() const { return groups_ * per_group_; }
  bool is_depthwise() const { return per_group_ == 1; }

  /// Calls `action(output, input, taps)` for each pair of channels that weights join.
  template <typename Action>
  void for_each(const Action& action) const {
    for (size_t output = 0; output < outputs_; ++output) {
      const size_t first = output / (outputs_ / groups_) * per_group_;
      for (size_t i = 0; i < per_group_; ++i) {
        action(output, first + i,
               weights_.values<float>().subspan((output * per_group_ + i) * taps_, taps_));
      }
    }
  }

  void scale_outputs(std::span<const double> factors);
  void scale_inputs(std::span<const double> factors);

  const Tensor& weights() const { return weights_; }
  const Tensor& bias() const { return bias_; }

 private:
  Tensor weights_;
  Tensor bias_;
  size_t outputs_;
  size_t per_group_;
  size_t groups_ = 1;
  size_t taps_;
};

struct ChannelLink {
  size_t writer = 0;            ///< Among the layout's layers.
  std::vector<size_t> readers;  ///< All that read its result.
  size_t tensor = 0;
  NodeId bound = kNone;         ///< A Clip from zero, whose upper bound has to follow the factors.
  std::vector<double> factors;  ///< Those applied so far.
};

/// The links of a graph, and the weights that they join, while they are being edited.
class LinkedFilters {
 public:
  explicit LinkedFilters(const CalibratedGraph& source);

  std::vector<ChannelLink>& links() { return links_; }
  Filters& filters(size_t layer) { return filters_.at(layer); }

  /// Changes nothing that the graph computes.
  void scale(ChannelLink& link, std::span<const double> factors);

  /// The graph with the weights as they are now. A ReLU6 whose channels were scaled becomes a ReLU
  /// and a bound for each channel; a plain ReLU would change the results.
  Graph graph() const;

 private:
  const CalibratedGraph& source_;
  std::vector<ChannelLink> links_;
  std::map<size_t, Filters> filters_;
};

/// The largest magnitude among a few weights.
double peak_of(std::span<const float> taps);

}  // namespace plumb
