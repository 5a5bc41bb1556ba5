#include "quantize/weights/layer_weights.h"

#include <algorithm>
#include <cmath>

#include "candidates/fingerprint.h"
#include "measure/channels.h"
#include "quantize/weights/weight_rounding.h"
#include "support/error.h"

namespace plumb {

LayerWeights::LayerWeights(const Graph& graph, const WeightedLayer& layer)
    : fingerprint_(fingerprint_of(Tensors{weights_of(graph, layer)})),
      peaks_(peaks_along(weights_of(graph, layer), layer.weight_axis)) {}

LayerWeights::Key LayerWeights::key_of(const WeightRule& rule) {
  return {rule.format.type, rule.format.bits, rule.format.scales, rule.avoids_saturation};
}

const std::vector<float>& LayerWeights::reaches(const Graph& graph, const WeightedLayer& layer,
                                                const WeightRule& rule) {
  if (!std::isfinite(peak_of(peaks_))) {
    fail(ErrorKind::Unsupported, "{} has weights that are not finite, so they have no scale",
         describe(graph.node(layer.node)));
  }
  std::vector<float>& reaches = reaches_[key_of(rule)];
  if (reaches.empty()) {
    reaches = find_reaches(WeightProblem(graph, layer, rule));
  }
  return reaches;
}

Tensor LayerWeights::levels(const Graph& graph, const WeightedLayer& layer, const WeightRule& rule,
                            std::span<const QuantParams> params) {
  CachedTensor& kept = levels_[{key_of(rule), scales_of(params)}];
  Tensor levels = kept.get();
  if (!levels) {
    levels = round_to_nearest(WeightProblem(graph, layer, rule), params);
    kept = {levels, Remaking::Cheap};
  }
  return levels;
}

std::vector<float> scales_of(std::span<const QuantParams> params) {
  std::vector<float> scales(params.size());
  std::transform(params.begin(), params.end(), scales.begin(),
                 [](const QuantParams& each) { return each.scale; });
  return scales;
}

double peak_of(std::span<const float> values) {
  float peak = 0;
  for (const float value : values) {
    peak = std::max(peak, std::abs(value));
  }
  return peak;
}

}  // namespace plumb
