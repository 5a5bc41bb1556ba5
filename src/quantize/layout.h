#pragma once

// Which weights and which tensors of a graph are quantized.

#include <set>
#include <vector>

#include "graph/graph.h"
#include "quantize/scheme.h"

namespace plumb {

/// A convolution or matrix product with constant weights, or a Gather from an embedding table.
struct WeightedLayer {
  NodeId node = kNone;
  size_t weight_axis = 0;   ///< Of the weights, the one that runs over output channels.
  int64_t result_axis = 1;  ///< The same, of its result.

  /// What it gives once its bias and activation are applied. Nothing in between is rounded.
  ValueId result = kNone;

  /// The node and input that add a bias to each channel, or could. kNone if there is no place.
  NodeId bias_node = kNone;
  size_t bias_input = 0;

  /// A table is its node's first input. Its rows count as channels, and it reads no rounded tensor.
  bool is_table = false;

  size_t weight_input() const { return is_table ? 0 : LayerTraits::kWeights; }
};

/// A tensor that is rounded, and those that only move its elements, and so share its scale.
struct RoundedTensor {
  ValueId root = kNone;
  std::vector<ValueId> copies;

  /// A layer or an integer operator gives it, so it never exists in floats. Otherwise, the nodes
  /// that compute in floats read it as it was before rounding.
  bool is_only_rounded = true;

  /// If a Mul that balances its channels gives it, the value that the user knows.
  ValueId unbalanced = kNone;

  /// A ReLU6 whose channels were balanced gives it, as a Min with a bound for each.
  bool has_channel_bounds = false;

  ValueId original() const { return unbalanced == kNone ? root : unbalanced; }
};

struct Layout {
  std::vector<WeightedLayer> layers;
  std::vector<RoundedTensor> tensors;  ///< In running order.
  std::vector<size_t> tensor_of;       ///< For each value, its place among them, or kNone.
  std::set<ValueId> integer_results;   ///< The first results of the nodes that compute on levels.
};

/// Whether the node is a convolution with constant weights, each of whose groups reads one channel.
bool is_depthwise(const Graph& graph, const Node& node);

const Tensor& weights_of(const Graph& graph, const WeightedLayer& layer);

/// Absent if the layer has none, or none that is a constant for each channel.
const Tensor& bias_of(const Graph& graph, const WeightedLayer& layer);

/// Whether the graph itself sets a bound on a tensor, as a ReLU6 does.
bool is_bounded(const Graph& graph, ValueId id);

/// By this factor, which allows for the rounding of floats, a range may pass a bound and count as
/// within it.
inline constexpr float kBoundSlack = 1.0001F;

/// If a Min by constants gives the value, the least of them. Otherwise infinity.
float least_bound(const Graph& graph, ValueId id);

/// Of a layer's weights, the axis that runs over its output channels.
size_t output_axis_of_weights(const Node& node, size_t rank);

/// By default, the inputs of layers are rounded, and whatever lies on an integer path from one
/// layer to another. So a last layer's result, Softmax, normalization and box decoding stay float.
/// In FP8, only the inputs of layers are, since nothing else computes in it. With `quantize_all`,
/// every tensor but the outputs is, as on an integer-only accelerator.
Layout find_layout(const Graph& graph, const Scheme& scheme);

}  // namespace plumb
