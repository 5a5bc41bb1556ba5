#include <algorithm>

#include "graph/match.h"
#include "graph/rewrite.h"
#include "ops/nn/channel_map.h"
#include "ops/registry.h"
#include "passes/simplify.h"

namespace plumb {
namespace {

/// Where a layer's output channels lie in its weights, seen as [groups, rows, channels, inner].
struct WeightLayout {
  int64_t groups = 1;
  int64_t rows = 1;
  int64_t channels = 0;  ///< In each group.
  int64_t inner = 1;
};

bool is_float32(const Tensor& tensor) {
  return tensor.dtype() == DType::Float32;
}

std::optional<WeightLayout> weight_layout(const LayerTraits& layer, const Tensor& weights) {
  const Shape& shape = weights.shape();
  if (!is_float32(weights) || weights.rank() < 2 || weights.size() == 0) {
    return std::nullopt;
  }
  if (layer.weight_channel_axis == 0) {
    return WeightLayout{.channels = shape[0], .inner = weights.size() / shape[0]};
  }
  const int64_t groups = layer.groups;
  if (shape[0] % groups != 0) {
    return std::nullopt;
  }
  return WeightLayout{groups, shape[0] / groups, shape[1], weights.size() / shape[0] / shape[1]};
}

/// What the layer adds to each channel, if that is a constant and the same in every row.
std::optional<std::vector<double>> bias_of(const Graph& graph, const Node& layer, size_t channels) {
  if (layer.input(LayerTraits::kBias) == kNone) {
    return std::vector<double>(channels);
  }
  const Tensor& bias = graph.constant(layer.inputs[2]);
  const auto count = static_cast<int64_t>(channels);
  const bool broadcasts = layer.op->is("Gemm") && bias.rank() <= 2 &&
                          (bias.size() == 1 || bias.shape() == Shape{1, count});
  if (!is_float32(bias) || (bias.shape() != Shape{count} && !broadcasts)) {
    return std::nullopt;
  }
  std::vector<double> values = bias.to_doubles();
  values.resize(channels, double{values.front()});
  const double beta = layer.op->attribute("beta", 1.0F);
  for (double& value : values) {
    value *= beta;
  }
  return values;
}

void scale_weights(const float* from, const WeightLayout& layout, const ChannelMap& map,
                   float* to) {
  for (int64_t row = 0; row < layout.groups * layout.rows; ++row) {
    const int64_t first_channel = row / layout.rows * layout.channels;
    for (int64_t c = first_channel; c < first_channel + layout.channels; ++c) {
      const double scale = map.scale[static_cast<size_t>(c)];
      to = std::transform(from, from + layout.inner, to,
                          [&](float weight) { return static_cast<float>(weight * scale); });
      from += layout.inner;
    }
  }
}

/// Weights that are still in their file stay there, and are scaled as they are read.
Tensor scaled_weights(const Tensor& weights, const WeightLayout& layout, const ChannelMap& map) {
  const auto fill = [weights, layout, map](std::span<std::byte> elements) {
    scale_weights(weights.in_passing().values<float>().data(), layout, map,
                  reinterpret_cast<float*>(elements.data()));
  };
  if (weights.is_deferred()) {
    return Tensor::deferred(DType::Float32, weights.shape(), fill);
  }
  Tensor scaled = Tensor::uninitialized(DType::Float32, weights.shape());
  fill({scaled.mutable_data(), scaled.byte_size()});
  return scaled;
}

void fold(const Graph& graph, NodeId layer_id, NodeId norm_id, Rewrite& rewrite) {
  const Node& layer = graph.node(layer_id);
  const Node& norm = graph.node(norm_id);
  const std::optional<LayerTraits> traits = layer.op->traits().layer;
  const std::vector<DType> types = graph.input_types(norm);
  if (!traits || !traits->takes_bias ||
      std::count(types.begin(), types.end(), DType::Float32) != std::ssize(types)) {
    return;
  }
  const Tensor& weights = graph.weights(layer);
  const std::optional<ChannelMap> map = batch_norm_map(graph, norm);
  const std::optional<WeightLayout> layout = weight_layout(*traits, weights);
  if (!map || !layout || layout->groups * layout->channels != std::ssize(map->scale)) {
    return;
  }
  std::optional<std::vector<double>> bias = bias_of(graph, layer, map->scale.size());
  if (!bias) {
    return;
  }
  for (size_t c = 0; c < bias->size(); ++c) {
    (*bias)[c] = (*bias)[c] * map->scale[c] + map->shift[c];
  }
  OpSpec spec = layer.op->spec();
  spec.attributes.erase("beta");
  const ValueId new_weights =
      rewrite.add_constant(layer.name + "_weights", scaled_weights(weights, *layout, *map));
  const ValueId new_bias =
      rewrite.add_constant(layer.name + "_bias", Tensor::vector(*bias).converted(DType::Float32));
  rewrite.replace({layer_id, norm_id}, {Node{.name = layer.name,
                                             .op = make_op(spec),
                                             .inputs = {layer.inputs[0], new_weights, new_bias},
                                             .outputs = norm.outputs}});
}

}  // namespace

Graph fold_batch_norms(const Graph& graph) {
  Rewrite rewrite(graph);
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    const Node& node = graph.node(id);
    if (!node.op->is("BatchNormalization") || !node.op->is_supported()) {
      continue;
    }
    if (const NodeMatch layer = NodeMatch::fusable_producer(graph, node.input(0))) {
      fold(graph, layer.id(), id, rewrite);
    }
  }
  return std::move(rewrite).finish();
}

}  // namespace plumb
