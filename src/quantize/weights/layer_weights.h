#pragma once

#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "ops/quantized/quant_params.h"
#include "quantize/layout.h"
#include "tensor/cached_tensor.h"

namespace plumb {

/// How a layer's weights are rounded. Their scales are listed by block, and in each by channel.
struct WeightRule {
  NumberFormat format;
  int block_size = 0;
  bool avoids_saturation = false;
  bool rounds_ties_away = false;
};

/// Weights that were rounded with regard to the layer's inputs.
struct CompensatedWeights {
  std::vector<float> reaches;  ///< For each scale, the magnitude that its top level stands for.
  std::vector<float> scales;   ///< Those of `levels`. A device may have adjusted them.
  Tensor levels;
  std::vector<float> mean_errors;  ///< By channel, to be taken from the bias. May be empty.
};

/// What is worked out from one layer's float weights. All plans with those weights share it, so
/// each form is made once, and engines can share its packed copy too.
class LayerWeights {
 public:
  /// `graph` and `layer` must hold the same weights in every call.
  LayerWeights(const Graph& graph, const WeightedLayer& layer);

  uint64_t fingerprint() const { return fingerprint_; }

  /// The largest magnitude in each output channel.
  const std::vector<float>& peaks() const { return peaks_; }

  /// For each scale, the least reach at which nothing is clipped.
  const std::vector<float>& reaches(const Graph& graph, const WeightedLayer& layer,
                                    const WeightRule& rule);

  /// The nearest levels.
  Tensor levels(const Graph& graph, const WeightedLayer& layer, const WeightRule& rule,
                std::span<const QuantParams> params);

 private:
  using Key = std::tuple<DType, int, Granularity, bool>;
  static Key key_of(const WeightRule& rule);

  uint64_t fingerprint_;
  std::vector<float> peaks_;
  std::map<Key, std::vector<float>> reaches_;
  std::map<std::pair<Key, std::vector<float>>, CachedTensor> levels_;
};

std::vector<float> scales_of(std::span<const QuantParams> params);

/// The largest magnitude among a few numbers.
double peak_of(std::span<const float> values);

}  // namespace plumb
