#pragma once

#include <functional>

#include "compare/range_statistics.h"

namespace plumb {

/// The estimated error that half arithmetic adds to a tensor, over all its elements.
struct HalfLoss {
  double mean = 0;  ///< Of the error's magnitude, as far as it may add up in a sum.
  double rms = 0;

  HalfLoss times(double gain) const { return {mean * gain, rms * gain}; }

  /// That of sums of so many elements each.
  HalfLoss summed(double terms) const;
};

HalfLoss larger_of(const HalfLoss& a, const HalfLoss& b);

/// What flushing takes from a tensor of `count` elements, given the sums of its subnormals.
HalfLoss flushing_loss(const SmallSums& subnormals, int64_t count);

/// What is known of the tensors of one run. An absent or unobserved tensor has empty facts.
struct ScreenedTensors {
  std::function<const TensorFacts&(ValueId)> facts_of;
  std::function<HalfLoss(ValueId)> loss_of;
};

/// The loss in a node's first result, from its inputs' losses and from cancellation inside it. It
/// is zero for an operator whose gain the ranges do not tell.
HalfLoss estimate_loss(const Graph& graph, const Node& node, const ScreenedTensors& tensors);

}  // namespace plumb
