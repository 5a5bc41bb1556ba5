#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace plumb {

/// y = x * scale + shift, for each channel.
struct ChannelMap {
  std::vector<double> scale;
  std::vector<double> shift;
};

/// What a BatchNormalization computes. Nothing unless it is for inference, with constant
/// parameters. Nothing either if the map is not finite, since folding would move that fault to
/// another node.
std::optional<ChannelMap> batch_norm_map(const Graph& graph, const Node& norm);

}  // namespace plumb
