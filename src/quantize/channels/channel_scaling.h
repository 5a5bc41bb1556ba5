#pragma once

#include <map>
#include <span>
#include <vector>

#include "quantize/channels/channel_groups.h"
#include "quantize/plan.h"

namespace plumb {

/// For each group, a factor for each of its channels. Empty for a group that stays as it is.
using GroupFactors = std::vector<std::vector<float>>;

/// Factors for the weights that give and that read channels which are always zero.
struct Taming {
  GroupFactors writers;
  GroupFactors readers;
};

/// The graph with only its constants changed, so its layout and groups still hold.
Graph with_taming(const Graph& graph, const Layout& layout, std::span<const ChannelGroup> groups,
                  const Taming& taming);

/// Multiplies the channels of groups, and leaves the graph computing the same in float32.
class ChannelScaler {
 public:
  /// All three must outlive it.
  ChannelScaler(const Graph& graph, const Layout& layout, std::span<const ChannelGroup> groups)
      : graph_(graph), layout_(layout), groups_(groups) {}

  /// The result has no statistics. Its layers and tensors keep their places in the layout. It
  /// shares with the previous result the constants whose factors are the same.
  CalibratedGraph scale(const GroupFactors& factors);

  /// A node's constant input, and the tensors by which it is multiplied.
  using Use = std::pair<NodeId, size_t>;
  using Multipliers = std::map<Use, Tensors>;

 private:
  const Graph& graph_;
  const Layout& layout_;
  std::span<const ChannelGroup> groups_;
  Multipliers multipliers_;
  std::map<Use, Tensor> constants_;
};

}  // namespace plumb
