#include "ops/nn/channel_map.h"

#include <cmath>

namespace plumb {

std::optional<ChannelMap> batch_norm_map(const Graph& graph, const Node& norm) {
  if (norm.inputs.size() != 5 || norm.outputs.size() != 1 ||
      norm.op->attribute<int64_t>("training_mode", 0) != 0 ||
      norm.op->attribute<int64_t>("spatial", 1) == 0) {
    return std::nullopt;
  }
  std::vector<std::vector<double>> parameters;
  for (size_t i = 1; i < norm.inputs.size(); ++i) {
    const Tensor& values = graph.constant(norm.inputs[i]);
    if (!values || values.shape() != Shape{graph.constant(norm.inputs[1]).size()}) {
      return std::nullopt;
    }
    parameters.push_back(values.to_doubles());
  }
  ChannelMap map{.scale = parameters[0], .shift = parameters[1]};
  const std::vector<double>& mean = parameters[2];
  const std::vector<double>& variance = parameters[3];
  const double epsilon = norm.op->attribute("epsilon", 1e-5F);
  for (size_t c = 0; c < mean.size(); ++c) {
    map.scale[c] /= std::sqrt(variance[c] + epsilon);
    map.shift[c] -= mean[c] * map.scale[c];
    if (!std::isfinite(map.shift[c])) {
      return std::nullopt;
    }
  }
  return map;
}

}  // namespace plumb
