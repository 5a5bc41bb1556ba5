#include "formats/draft/fold_layers.h"

#include <cmath>

#include "graph/match.h"
#include "graph/rewrite.h"
#include "ops/nn/channel_map.h"
#include "ops/registry.h"

namespace plumb {
namespace {

/// A layer's constant weights, or the levels from which they are dequantized.
const Tensor& stored_weights(const Graph& graph, const Node& layer) {
  const NodeMatch dequantize =
      NodeMatch::producer(graph, layer.input(LayerTraits::kWeights)).has(&Traits::dequantizes);
  return dequantize ? dequantize.constant(0) : graph.weights(layer);
}

/// A Conv, ConvTranspose or Gemm with constant weights, and the nodes around it that it can absorb.
class Layer {
 public:
  Layer(const Graph& graph, NodeId id, const LayerTraits& traits)
      : graph_(graph),
        node_(graph.node(id)),
        spec_(node_.op->spec()),
        weights_(stored_weights(graph, node_)),
        absorbed_{id},
        input_(node_.inputs[0]),
        result_(node_.outputs[0]),
        rank_(weights_.rank()),
        channel_axis_(resolve_axis(traits.weight_channel_axis, rank_)) {
    const auto channels = static_cast<size_t>(weights_.shape()[channel_axis_]);
    const Tensor& bias = graph.constant(node_.input(LayerTraits::kBias));
    map_ = {std::vector<double>(channels, 1),
            bias ? bias.to_doubles() : std::vector<double>(channels, 0)};
  }

  void fold(Rewrite& rewrite) {
    while (absorb_next()) {
    }
    if (squeeze_ != kNone && absorbed_.back() == squeeze_) {
      result_ = node_.outputs[0];
      absorbed_.pop_back();
      squeeze_ = kNone;
    }
    const bool has_bias = absorbed_.size() > 1 || node_.input(LayerTraits::kBias) != kNone;
    absorb_padding();
    if (absorbed_.size() == 1) {
      return;
    }
    const DType type = graph_.value(node_.inputs[1]).dtype;
    std::vector<Node> nodes = {
        {.name = node_.name, .op = make_op(spec_), .inputs = {input_, node_.inputs[1]}}};
    if (is_scaled_) {
      nodes[0].inputs[1] = rewrite.add_constant(node_.name + "/scaled_weights", scaled_weights());
    }
    if (has_bias) {
      const Tensor bias = Tensor::vector(map_.shift).converted(type);
      nodes[0].inputs.push_back(rewrite.add_constant(node_.name + "/bias", bias));
    }
    if (squeeze_ != kNone) {
      nodes[0].outputs = {rewrite.add_value(node_.name + "/biased", type)};
      nodes.push_back(graph_.node(squeeze_));
      nodes[1].inputs[0] = nodes[0].outputs[0];
    }
    nodes.back().outputs = {result_};
    rewrite.replace(absorbed_, std::move(nodes));
  }

 private:
  bool absorb_next() {
    const NodeId id = graph_.sole_consumer(result_);
    if (id == kNone || !graph_.node(id).op->is_supported()) {
      return false;
    }
    const Node& next = graph_.node(id);
    if (drops_spatial_axis(next)) {
      squeeze_ = id;
      --rank_;
    } else if (!compose(next.op->is("BatchNormalization") ? batch_norm_map(graph_, next)
                                                          : arithmetic(next))) {
      return false;
    }
    absorbed_.push_back(id);
    result_ = next.outputs[0];
    return true;
  }

  /// TensorFlow's one-dimensional convolution is a two-dimensional one, squeezed.
  bool drops_spatial_axis(const Node& next) const {
    if (!next.op->is("Squeeze") || next.inputs.size() != 2 || squeeze_ != kNone) {
      return false;
    }
    const Tensor& axes = graph_.constant(next.inputs[1]);
    return axes.size() == 1 && axes.to_int64() >= 2 && rank_ > 2;
  }

  bool compose(const std::optional<ChannelMap>& next) {
    if (!next || next->scale.size() != map_.scale.size()) {
      return false;
    }
    ChannelMap both = map_;
    for (size_t c = 0; c < both.scale.size(); ++c) {
      both.scale[c] *= next->scale[c];
      both.shift[c] = both.shift[c] * next->scale[c] + next->shift[c];
      if (!std::isfinite(both.scale[c]) || !std::isfinite(both.shift[c])) {
        return false;  // The fault must stay on the node that has it.
      }
    }
    const bool scales = both.scale != map_.scale;
    if (scales && (is_narrow_float(weights_.dtype()) || is_integer(weights_.dtype()))) {
      return false;  // Rounding the weights again would change the model.
    }
    is_scaled_ = is_scaled_ || scales;
    map_ = std::move(both);
    return true;
  }

  /// Whether a constant has one value for each channel. A scalar is the user's own arithmetic.
  bool is_per_channel(const Tensor& constant) const {
    const bool reaches_channels = constant.rank() + 1 >= rank_ && constant.rank() <= rank_;
    return reaches_channels && constant.size() == std::ssize(map_.scale) &&
           constant.shape()[constant.rank() + 1 - rank_] == constant.size();
  }

  std::optional<ChannelMap> arithmetic(const Node& next) const {
    const Op& op = *next.op;
    const bool commutes = op.is("Add") || op.is("Mul");
    if (!commutes && !((op.is("Sub") || op.is("Div")) && next.inputs[0] == result_)) {
      return std::nullopt;
    }
    const Tensor& constant = graph_.constant(next.inputs[next.inputs[0] == result_ ? 1 : 0]);
    if (!constant || !is_per_channel(constant)) {
      return std::nullopt;
    }
    std::vector<double> values = constant.to_doubles();
    if (!commutes) {
      for (double& value : values) {
        value = op.is("Sub") ? -value : 1 / value;
      }
    }
    if (op.is("Add") || op.is("Sub")) {
      return ChannelMap{std::vector<double>(values.size(), 1), values};
    }
    return ChannelMap{values, std::vector<double>(values.size(), 0)};
  }

  void absorb_padding() {
    const NodeMatch pad = NodeMatch::fusable_producer(graph_, input_).is("Pad");
    std::optional<Shape> pads = OpReader(spec_).find<Shape>("pads");
    const size_t rank = weights_.rank();
    if (!node_.op->is("Conv") || !pads || pads->size() != 2 * (rank - 2) || !pad ||
        pad->inputs.size() != 2 || pad->op->attribute<std::string>("mode", "") != "constant" ||
        pad.constant(1).size() != static_cast<int64_t>(2 * rank)) {
      return;
    }
    const Shape amounts = pad.constant(1).to_int64s();
    auto own = pads->begin();
    for (size_t i = 0; i < amounts.size(); ++i) {
      const bool is_spatial = i % rank >= 2;
      if (amounts[i] < 0 || amounts[i] > (is_spatial ? kMaxElements : 0)) {
        return;
      }
      if (is_spatial) {
        *own++ += amounts[i];
      }
    }
    spec_.attributes.set("pads", *pads);
    absorbed_.push_back(pad.id());
    input_ = pad.input(0);
  }

  Tensor scaled_weights() const {
    const auto run = static_cast<size_t>(strides_of(weights_.shape())[channel_axis_]);
    std::vector<double> values = weights_.to_doubles();
    for (size_t begin = 0; begin < values.size(); begin += run) {
      const double scale = map_.scale[begin / run % map_.scale.size()];
      for (size_t i = begin; i < begin + run; ++i) {
        values[i] *= scale;
      }
    }
    return Tensor::borrow(DType::Float64, weights_.shape(), values.data())
        .converted(weights_.dtype())
        .clone();
  }

  const Graph& graph_;
  const Node& node_;
  OpSpec spec_;
  const Tensor& weights_;
  std::vector<NodeId> absorbed_;
  ValueId input_;
  ValueId result_;
  size_t rank_;          // of the result
  size_t channel_axis_;  // of the weights
  NodeId squeeze_ = kNone;
  ChannelMap map_;
  bool is_scaled_ = false;
};

/// Whether the layer has constant weights, and for a bias nothing or a constant for each
/// channel.
bool has_plain_parameters(const Graph& graph, const Node& node, const LayerTraits& layer) {
  const Tensor& weights = stored_weights(graph, node);
  if (!layer.takes_bias || !weights || !is_float(graph.value(node.inputs[1]).dtype) ||
      weights.rank() < 2 || weights.size() == 0 ||
      (node.op->is("ConvTranspose") && layer.groups != 1)) {
    return false;
  }
  const ValueId bias = node.input(LayerTraits::kBias);
  const int64_t channels = weights.shape()[resolve_axis(layer.weight_channel_axis, weights.rank())];
  return bias == kNone || graph.constant(bias).shape() == Shape{channels};
}

}  // namespace

Graph fold_layers(const Graph& graph) {
  Rewrite rewrite(graph);
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    const std::optional<LayerTraits> layer = graph.node(id).op->traits().layer;
    if (layer && has_plain_parameters(graph, graph.node(id), *layer)) {
      Layer(graph, id, *layer).fold(rewrite);
    }
  }
  return std::move(rewrite).finish();
}

}  // namespace plumb
