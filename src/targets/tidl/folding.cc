#include "targets/tidl/folding.h"

#include <cmath>

#include "graph/match.h"
#include "ops/builder.h"
#include "ops/evaluate.h"
#include "targets/tidl/scheme.h"

namespace plumb::tidl {
namespace {

/// The name suffix of the tensor that recovers raw pixels from a normalized input.
constexpr std::string_view kPixelsSuffix = ":pixels";

/// x * scale + shift, for each channel.
struct Affine {
  std::vector<double> scale;
  std::vector<double> shift;

  explicit Affine(size_t channels) : scale(channels, 1), shift(channels, 0) {}

  void prepend(const Affine& earlier) {
    for (size_t c = 0; c < scale.size(); ++c) {
      shift[c] += scale[c] * earlier.shift[c];
      scale[c] *= earlier.scale[c];
    }
  }
};

bool normalizes(const ImageOptions& pictures) {
  const auto differs = [](const std::vector<double>& values, double usual) {
    return std::count(values.begin(), values.end(), usual) != std::ssize(values);
  };
  return differs(pictures.mean, 0) || differs(pictures.scale, 1);
}

std::optional<Affine> affine_of(const ImageOptions& pictures, size_t channels) {
  const auto fits = [&](const std::vector<double>& values) {
    return values.size() <= 1 || values.size() == channels;
  };
  if (!normalizes(pictures) || !fits(pictures.mean) || !fits(pictures.scale) ||
      std::count(pictures.scale.begin(), pictures.scale.end(), 0) > 0) {
    return std::nullopt;
  }
  Affine map(channels);
  for (size_t c = 0; c < channels; ++c) {
    map.scale[c] = pictures.scale.empty() ? 1 : pictures.scale[c % pictures.scale.size()];
    map.shift[c] =
        pictures.mean.empty() ? 0 : -map.scale[c] * pictures.mean[c % pictures.mean.size()];
  }
  return map;
}

/// The input of a node that TIDL takes for a BatchNorm, or kNone.
ValueId normalized_input(const Graph& graph, const Node& node, size_t channels) {
  const bool is_norm = node.op->is("BatchNormalization") && node.outputs.size() == 1;
  const bool commutes = node.op->is("Mul") || node.op->is("Add");
  if (!is_norm && !commutes && !node.op->is("Sub") && !node.op->is("Div")) {
    return kNone;
  }
  const ValueId data = node.inputs[commutes && graph.constant(node.inputs[0]) ? 1 : 0];
  const auto is_parameter = [&](ValueId id) {
    const Tensor& given = graph.constant(id);
    const bool is_by_channel = given.size() == static_cast<int64_t>(channels) &&
                               given.rank() >= 3 && given.shape()[given.rank() - 3] == given.size();
    return given && given.rank() <= 4 && (is_norm || given.size() == 1 || is_by_channel);
  };
  const auto parameters = std::count_if(node.inputs.begin(), node.inputs.end(), is_parameter);
  const bool is_map = !graph.constant(data) && parameters + 1 == std::ssize(node.inputs);
  return is_map && graph.value(data).dtype == DType::Float32 ? data : kNone;
}

/// A node's scale and shift, found by running it on two values.
Affine affine_of(const Graph& graph, const Node& node, size_t channels) {
  constexpr float kFar = 1024;
  const auto at = [&](float value) {
    const Tensor probe =
        Tensor::of({1, static_cast<int64_t>(channels), 1, 1}, std::vector(channels, value));
    Tensors inputs;
    for (const ValueId id : node.inputs) {
      inputs.push_back(graph.constant(id) ? graph.constant(id) : probe);
    }
    return evaluate(node.op, inputs).front().to_doubles();
  };
  Affine map(channels);
  map.shift = at(0);
  map.scale = at(kFar);
  for (size_t c = 0; c < channels; ++c) {
    map.scale[c] = (map.scale[c] - map.shift[c]) / kFar;
  }
  return map;
}

/// Whether the value is the graph's one input, perhaps transposed, and has one reader.
bool is_image_input(const Graph& graph, ValueId id) {
  if (const NodeMatch transpose = NodeMatch::fusable_producer(graph, id).is("Transpose")) {
    id = transpose.input(0);
  }
  return graph.inputs() == ValueIds{id} && graph.sole_consumer(id) != kNone;
}

bool pads(const Node& conv, const Tensor& weights) {
  if (conv.op->attribute<std::string>("auto_pad", "").starts_with("SAME")) {
    return weights.shape()[2] * weights.shape()[3] > 1;
  }
  const auto sizes = conv.op->attribute<std::vector<int64_t>>("pads", {});
  return std::count(sizes.begin(), sizes.end(), 0) != std::ssize(sizes);
}

Tensor floats(const std::vector<double>& values) {
  return Tensor::vector(values).converted(DType::Float32);
}

/// All the normalizations that lead up to one convolution.
class Fold {
 public:
  Fold(const Graph& graph, NodeId conv, const ImageOptions& pictures)
      : graph_(graph),
        conv_(conv),
        weights_(graph.weights(graph.node(conv))),
        groups_(static_cast<size_t>(graph.node(conv).op->attribute<int64_t>("group", 1))),
        map_(groups_ * static_cast<size_t>(weights_.shape()[1])),
        start_(graph.node(conv).inputs.front()) {
    const size_t channels = map_.scale.size();
    while (const NodeMatch before = NodeMatch::fusable_producer(graph, start_)) {
      const Node& node = *before;
      const ValueId input = normalized_input(graph, node, channels);
      if (input == kNone) {
        break;
      }
      map_.prepend(affine_of(graph, node, channels));
      names_.insert(names_.begin(), node.name);
      start_ = input;
    }
    reads_input_ = is_image_input(graph, start_);
    of_pixels_ = reads_input_ ? affine_of(pictures, channels) : std::nullopt;
    if (of_pixels_) {
      map_.prepend(*of_pixels_);
      names_.insert(names_.begin(), {"inMean", "inScale"});
    }
  }

  bool is_empty() const { return names_.empty(); }

  std::optional<BorderFold> border() const {
    const double farthest =
        *std::max_element(map_.shift.begin(), map_.shift.end(),
                          [](double a, double b) { return std::abs(a) < std::abs(b); });
    if (farthest == 0 || !pads(graph_.node(conv_), weights_)) {
      return std::nullopt;
    }
    return BorderFold{graph_.node(conv_).name, names_, reads_input_, farthest};
  }

  void make(Rewrite& rewrite) && {
    Node conv = graph_.node(conv_);
    const auto outputs = static_cast<size_t>(weights_.shape()[0]);
    const size_t per_group = map_.scale.size() / groups_;
    const size_t taps = static_cast<size_t>(weights_.size()) / outputs / per_group;
    const Tensor& own_bias = graph_.constant(conv.input(2));
    std::vector<double> bias = own_bias ? own_bias.to_doubles() : std::vector<double>(outputs);
    Tensor folded = weights_.clone();
    const std::span<float> values = folded.mutable_values<float>();
    for (size_t i = 0; i < values.size(); ++i) {
      const size_t output = i / taps / per_group;
      const size_t input = output / (outputs / groups_) * per_group + i / taps % per_group;
      bias[output] += values[i] * map_.shift[input];
      values[i] = static_cast<float>(values[i] * map_.scale[input]);
    }
    conv.inputs = {of_pixels_ ? add_pixels(rewrite, *of_pixels_) : start_,
                   rewrite.add_constant(conv.name + "_folded_weights", folded),
                   rewrite.add_constant(conv.name + "_folded_bias", floats(bias))};
    rewrite.replace({conv_}, {std::move(conv)});
  }

 private:
  /// Adds a node that undoes the normalization. The graph keeps its normalized input, so that it
  /// takes the same samples as its reference.
  ValueId add_pixels(Rewrite& rewrite, const Affine& normalization) const {
    const std::string& name = graph_.value(graph_.inputs().front()).name;
    std::vector<double> factors;
    for (const double scale : normalization.scale) {
      factors.push_back(1 / scale);
    }
    Patch patch(rewrite, name + "_");
    const ValueId pixels = patch.apply_as(
        name + std::string(kPixelsSuffix), patch.make("BatchNormalization", {{"epsilon", 0.0F}}),
        {start_, patch.constant(floats(factors), "to_pixels"),
         patch.constant(floats(std::vector(factors.size(), 0.0)), "zeros"),
         patch.constant(floats(normalization.shift), "black"),
         patch.constant(floats(std::vector(factors.size(), 1.0)), "ones")});
    patch.insert_before(conv_);
    return pixels;
  }

  const Graph& graph_;
  NodeId conv_;
  Tensor weights_;
  size_t groups_;
  Affine map_;
  ValueId start_;
  std::vector<std::string> names_;
  bool reads_input_ = false;
  std::optional<Affine> of_pixels_;
};

bool can_take_a_fold(const Graph& graph, const Node& node) {
  const Tensor& weights = graph.weights(node);
  const ValueId bias = node.input(LayerTraits::kBias);
  return node.op->is("Conv") && weights.rank() == 4 && weights.size() > 0 &&
         weights.dtype() == DType::Float32 && (bias == kNone || graph.constant(bias));
}

}  // namespace

Folded fold_normalizations(const Graph& graph, const Settings& settings,
                           const std::optional<std::string>& only) {
  Rewrite rewrite(graph);
  std::vector<BorderFold> borders;
  for (NodeId id = 0; id < graph.nodes().size() && settings.fold != 0; ++id) {
    const Node& node = graph.node(id);
    if (!can_take_a_fold(graph, node) || only.value_or(node.name) != node.name) {
      continue;
    }
    Fold fold(graph, id, settings.pictures);
    const std::optional<BorderFold> border = fold.border();
    const bool pads_with_mean =
        border && settings.fold == 2 && (!border->reads_input || settings.pads_input);
    if (fold.is_empty() || pads_with_mean) {
      continue;
    }
    if (border) {
      borders.push_back(*border);
    }
    std::move(fold).make(rewrite);
  }
  return {std::move(rewrite).finish(), std::move(borders)};
}

bool holds_pixels(const IntegerPlan& plan, size_t tensor) {
  const std::optional<Settings>& config = config_of(plan.scheme);
  if (!config || !config->has_byte_pixels) {
    return false;
  }
  const ValueId root = plan.layout().tensors[tensor].root;
  const bool is_fed = normalizes(config->pictures)
                          ? plan.graph().value(root).name.ends_with(kPixelsSuffix)
                          : plan.graph().producer(root) == kNone;
  // Arrays given in place of the config's frames may not be pixels, so check their range.
  const Range& range = plan.source->statistics[tensor].range;
  return is_fed && range.min() > -1 && range.max() > 16 && range.max() < 256;
}

void spare_folded_inputs(IntegerPlan& plan) {
  for (const Node& node : plan.graph().nodes()) {
    if (!node.sources.empty() ||
        !plan.graph().value(node.outputs.front()).name.ends_with(kPixelsSuffix)) {
      continue;
    }
    if (const size_t tensor = plan.layout().tensor_of[node.inputs.front()]; tensor != kNone) {
      plan.tensors[tensor] = {.format = DType::Float32, .is_pinned = true};
    }
  }
}

}  // namespace plumb::tidl
