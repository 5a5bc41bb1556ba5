#include "diagnose/integers/stored.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "diagnose/models/explain_span.h"
#include "graph/match.h"
#include "graph/rewrite.h"
#include "measure/channels.h"
#include "measure/figures.h"
#include "ops/builder.h"
#include "ops/evaluate.h"
#include "ops/quantized/quantize.h"
#include "ops/registry.h"
#include "precision/quantized.h"
#include "quantize/layout.h"
#include "quantize/plan.h"

namespace plumb {
namespace {

/// The quantization parameters of a QuantizeLinear with one constant scale, all of whose readers
/// undo it.
std::optional<QuantParams> params_of_pair(const Graph& graph, const Node& node) {
  const Tensor& scale = graph.constant(node.inputs[1]);
  const Tensor zero = node.inputs.size() > 2 && node.inputs[2] != kNone
                          ? graph.constant(node.inputs[2])
                          : Tensor::scalar(0);
  const ValueId result = node.outputs.front();
  const auto undoes = [&](NodeId reader) {
    const Node& next = graph.node(reader);
    return is_dequantize(*next.op) && graph.constant(next.inputs[1]).size() == 1 &&
           graph.constant(next.inputs[1]).to_double() == scale.to_double();
  };
  if (graph.constant(node.inputs[0]) || graph.consumers(result).empty() || scale.size() != 1 ||
      !is_quantized_type(graph.value(result).dtype) || zero.size() != 1 ||
      scale.dtype() != DType::Float32 || graph.value(node.inputs[0]).dtype != DType::Float32 ||
      graph.is_output(result) ||
      !std::all_of(graph.consumers(result).begin(), graph.consumers(result).end(), undoes)) {
    return std::nullopt;
  }
  return QuantParams::of(graph.value(result).dtype, static_cast<float>(scale.to_double()),
                         static_cast<int>(zero.to_int64()));
}

/// The value of a constant, evaluated through any QuantizeLinear and DequantizeLinear nodes. Empty
/// if `id` is not constant.
Tensor behind_pair(const Graph& graph, ValueId id) {
  const NodeId producer = id == kNone ? kNone : graph.producer(id);
  if (producer == kNone ||
      !(is_quantize(*graph.node(producer).op) || is_dequantize(*graph.node(producer).op))) {
    return graph.constant(id);
  }
  Tensors inputs;
  for (const ValueId input : graph.node(producer).inputs) {
    if (input != kNone && !inputs.emplace_back(behind_pair(graph, input))) {
      return {};
    }
  }
  return evaluate(graph.node(producer).op, inputs).front();
}

/// Weights that were also equalized or trained further are not a rounding of the reference's.
bool is_rounding_of(const Tensor& stored, const Tensor& original, double step) {
  if (!stored || stored.shape() != original.shape() || stored.dtype() != original.dtype()) {
    return false;
  }
  const std::span<const float> a = stored.values<float>();
  return std::equal(a.begin(), a.end(), original.values<float>().begin(),
                    [&](float x, float y) { return std::abs(x - y) <= step; });
}

/// The reference's weights in the layout of `stored`, if those are a rounding of them.
Tensor original_of(const Tensor& stored, double step, const ModelPair& pair,
                   const ModelSpan& span) {
  for (const NodeId id : stored ? pair.reference_nodes(span) : std::vector<NodeId>()) {
    const Tensor& weights = pair.reference().weights(pair.reference().node(id));
    for (const AxisMap& map :
         weights ? axis_maps(weights.shape(), stored.shape()) : std::vector<AxisMap>()) {
      if (Tensor original = map.apply(weights); is_rounding_of(stored, original, step)) {
        return original;
      }
    }
  }
  return {};
}

/// The largest distance between two neighbouring values of a quantized type.
double widest_step(DType type) {
  if (!is_float8(type)) {
    return 1;
  }
  const FloatFormat format = format_of(type);
  return std::ldexp(1.0, std::ilogb(format.largest) + 1 - format.precision_bits);
}

/// Symmetric parameters for weights that are stored in `type`.
QuantParams stored_weight_params(float peak, DType type) {
  if (is_float8(type)) {
    return weight_params(peak, NumberFormat(type), {});
  }
  QuantParams params = weight_params(peak, std::min(bits_of(type), NumberFormat::kMostBits), {});
  if (is_4_bit(type)) {
    params.type = DType::Int4;
    params.least = -params.most;  // One level more would overstate the weights by a seventh.
  }
  return params;
}

/// Parameters of the width and kind of `type` that cover an extent.
QuantParams stored_tensor_params(Interval extent, DType type) {
  if (is_float8(type)) {
    return activation_params(extent, NumberFormat(type), {});
  }
  const QuantParams params = activation_params(extent, bits_of(type), {});
  return is_4_bit(type) ? QuantParams::of(DType::UInt4, params.scale, params.zero_point) : params;
}

Tensor rounded_by_channel(const Tensor& weights, size_t axis, DType type) {
  std::vector<float> scales = peaks_along(weights, axis);
  for (float& scale : scales) {
    scale = stored_weight_params(scale, type).scale;
  }
  const Attributes along = {{"axis", static_cast<int64_t>(axis)}};
  Tensors inputs = {weights, Tensor::vector(scales), Tensor(type, {std::ssize(scales)})};
  inputs[0] = evaluate(make_op({"QuantizeLinear", along}), inputs).front();
  return evaluate(make_op({"DequantizeLinear", along}), inputs).front();
}

/// Takes the rounding out of a pair, and leaves its clamp.
void clamp_only(Rewrite& rewrite, NodeId quantize, Interval clamp) {
  const Graph& graph = rewrite.graph();
  for (const NodeId reader : graph.consumers(graph.node(quantize).outputs.front())) {
    Patch patch(rewrite, graph.node(reader).name + "_");
    ValueId x = graph.node(quantize).inputs[0];
    if (std::isfinite(clamp.low)) {
      x = patch.apply("Max", {x, patch.constant(Tensor::scalar(clamp.low))});
    }
    if (std::isfinite(clamp.high)) {
      patch.apply("Min", {x, patch.constant(Tensor::scalar(clamp.high))});
    } else {
      patch.apply("Identity", {x});
    }
    patch.name_node(graph.node(reader).name);
    patch.replace({reader});
  }
}

void requantize(Rewrite& rewrite, NodeId quantize, const QuantParams& params) {
  const Graph& graph = rewrite.graph();
  const ValueId integers = graph.node(quantize).outputs.front();
  Patch patch(rewrite, "experiment_");
  const ValueId scale = patch.constant(Tensor::scalar(params.scale));
  const ValueId zero = patch.constant(Tensor::scalar(params.zero_point).converted(params.type));
  std::vector<NodeId> nodes = graph.consumers(integers);
  nodes.push_back(quantize);
  rewrite.set_type(integers, params.type);
  for (const NodeId id : nodes) {
    Node node = graph.node(id);
    node.op = patch.make(node.op->type());
    node.inputs = {node.inputs.front(), scale, zero};
    rewrite.replace({id}, {std::move(node)});
  }
}

void set_weights(Rewrite& rewrite, NodeId layer, const Tensor& weights) {
  Node node = rewrite.graph().node(layer);
  node.inputs[LayerTraits::kWeights] = rewrite.add_constant(node.name + "_original", weights);
  rewrite.replace({layer}, {std::move(node)});
}

/// For each tensor that a pair gives, by name, the bounds that the reference puts on it there. Most
/// have none, but a quantizer lets the pair's range stand for a ReLU or a Clip.
std::map<std::string, Interval> reference_bounds(const ModelPair& pair) {
  constexpr float kOpenEnd = std::numeric_limits<float>::infinity();
  std::map<std::string, Interval> bounds;
  for (const ModelSpan& span : pair.spans()) {
    const Graph& graph = pair.model();
    if (!is_dequantize(*graph.node(span.nodes.back()).op)) {
      continue;
    }
    const ReferenceTensor& expected = pair.expected(span);
    const bool is_same =
        span.inputs.size() == 1 &&
        pair.alignment().counterparts[span.inputs[0]].position == pair.counterpart(span).position;
    const Range range = range_of(pair.alignment().values[span.end]);
    const bool may_clamp = !is_same && (expected.id == kNone || expected.op == "Relu" ||
                                        expected.op == "Clip" || range.min() == 0);
    bounds[graph.value(span.end).name] = {
        may_clamp ? static_cast<float>(range.min()) : -kOpenEnd,
        may_clamp && expected.op != "Relu" ? static_cast<float>(range.max()) : kOpenEnd};
  }
  return bounds;
}

/// Whether a span loses something that is not lost in a pair, which is a quantizer already.
bool loses_by_itself(const ModelPair& pair, const ModelSpan& span) {
  constexpr double kLosslessDb = 80;
  const Graph& graph = pair.model();
  const auto is_pair = [&](NodeId id) {
    return is_quantize(*graph.node(id).op) && params_of_pair(graph, graph.node(id));
  };
  return pair.counterpart(span).db < kLosslessDb && is_float(graph.value(span.end).dtype) &&
         (span.layer_count > 0 || std::none_of(span.nodes.begin(), span.nodes.end(), is_pair));
}

/// The bits of the narrowest values that a span's nodes read, and 8 if none is narrower.
int fewest_bits_in(const Graph& graph, const ModelSpan& span) {
  int bits = 8;
  for (const NodeId id : span.nodes) {
    const Node& node = graph.node(id);
    bits = std::min(bits, packed_weight_bits(node).value_or(bits));
    // Weights come through a DequantizeLinear, which is in no span since it reads no data.
    for (ValueId input : node.inputs) {
      while (input != kNone && graph.producer(input) != kNone &&
             graph.node(graph.producer(input)).op->traits().role == Role::Rearranges) {
        input = graph.node(graph.producer(input)).input(0);
      }
      const NodeMatch stored = NodeMatch::producer(graph, input).has(&Traits::dequantizes);
      bits =
          stored && stored.constant(0) ? std::min(bits, bits_of(stored.constant(0).dtype())) : bits;
    }
  }
  return bits;
}

}  // namespace

StoredQuantizers::StoredQuantizers(Graph graph, const ModelPair* pair)
    : graph_(std::move(graph)), pair_(pair) {
  std::multimap<std::string, const ModelSpan*> by_main_node;
  for (const ModelSpan& span :
       pair != nullptr ? std::span(pair->spans()) : std::span<const ModelSpan>()) {
    if (loses_by_itself(*pair, span)) {
      by_main_node.emplace(pair->main_node(span).name, &span);
    }
  }
  const std::map<std::string, Interval> bounds =
      pair != nullptr ? reference_bounds(*pair) : std::map<std::string, Interval>();
  for (NodeId id = 0; id < graph_.nodes().size(); ++id) {
    if (is_quantize(*graph_.node(id).op)) {
      add_pair(id, bounds);
    }
    const auto [first, end] = by_main_node.equal_range(graph_.node(id).name);
    for (auto entry = first; entry != end; ++entry) {
      if (entry != first || !add_weights(id, *entry->second)) {
        add_span(*entry->second);
      }
    }
  }
}

void StoredQuantizers::add_span(const ModelSpan& span) {
  const Node& node = pair_->main_node(span);
  quantizers_.push_back({span.layer_count > 0, pair_->name_of(span), node.op->type(),
                         pair_->model().value(span.end).name,
                         fewest_bits_in(pair_->model(), span)});
  places_.push_back({.span = &span});
}

void StoredQuantizers::add_pair(NodeId id, const std::map<std::string, Interval>& bounds) {
  const Node& node = graph_.node(id);
  const std::optional<QuantParams> params = params_of_pair(graph_, node);
  if (!params) {
    return;
  }
  Interval clamp{params->low(), params->high()};
  const std::vector<NodeId>& readers = graph_.consumers(node.outputs.front());
  if (const auto twin =
          bounds.find(graph_.value(graph_.node(readers.front()).outputs.front()).name);
      twin != bounds.end()) {
    clamp = {std::min(clamp.low, twin->second.low), std::max(clamp.high, twin->second.high)};
  }
  Quantizer quantizer = quantizer_of(graph_, node.inputs[0], bits_of(params->type));
  if (graph_.producer(node.inputs[0]) == kNone) {
    quantizer.node = node.name;
  }
  quantizers_.push_back(std::move(quantizer));
  places_.push_back({.node = id, .params = *params, .clamp = clamp});
}

bool StoredQuantizers::add_weights(NodeId id, const ModelSpan& span) {
  const Node& node = graph_.node(id);
  const NodeMatch stored = NodeMatch::producer(graph_, is_layer(node) ? node.inputs[1] : kNone)
                               .has(&Traits::dequantizes);
  if (!stored || span.layer_count != 1) {
    return false;
  }
  const Node& dequantize = *stored;
  const Tensor& scales = graph_.constant(dequantize.inputs[1]);
  const DType type = graph_.value(dequantize.inputs[0]).dtype;
  // Some quantizers give blocks negative scales.
  const double coarsest = scales ? range_of(scales).peak() : 0;
  const Tensor original = scales ? original_of(behind_pair(graph_, node.inputs[1]),
                                               coarsest * widest_step(type), *pair_, span)
                                 : Tensor();
  // A quantizer that has corrected the bias has made it belong with the rounded weights.
  constexpr double kRestoredDb = 45;
  if (!original ||
      db_with(*pair_, span,
              {{.node = node.name, .input = LayerTraits::kWeights, .constant = original}}) <
          kRestoredDb) {
    return false;
  }
  quantizers_.push_back(
      {true, node.name, node.op->type(), graph_.value(node.inputs[1]).name, bits_of(type)});
  places_.push_back(
      {.node = id,
       .params = stored_weight_params(static_cast<float>(range_of(original).peak()), type),
       .weights = original,
       .axis = output_axis_of_weights(node, original.rank()),
       .has_one_scale = scales.size() == 1});
  places_.back().params.scale = static_cast<float>(coarsest);
  return true;
}

Graph StoredQuantizers::edited(const Sites& active, const Substitute& substitute) const {
  Rewrite rewrite(graph_);
  std::vector<ModelSpan> spans;
  for (size_t i = 0; i < places_.size(); ++i) {
    const StoredPlace& place = places_[i];
    if (active.contains(i)) {
      continue;
    }
    if (place.span != nullptr) {
      spans.push_back(*place.span);
    } else if (place.weights) {
      set_weights(rewrite, place.node,
                  i == substitute.position ? substitute.weights : place.weights);
    } else if (i == substitute.position) {
      requantize(rewrite, place.node, substitute.params);
    } else {
      clamp_only(rewrite, place.node, place.clamp);
    }
  }
  const Graph graph = std::move(rewrite).finish();
  return spans.empty() ? graph : pair_->grafted(graph, spans);
}

Graph StoredQuantizers::with_edited(size_t position, const QuantizerEdit& edit) const {
  const StoredPlace& place = places_[position];
  if (place.weights) {
    return edited({},
                  {.position = position,
                   .weights = rounded_by_channel(place.weights, place.axis, place.params.type)});
  }
  if (edit.bits > NumberFormat::kMostBits) {
    return with_only({});
  }
  // QuantizeLinear always uses its type's full range, so any request for more bits becomes 16.
  const Interval extent = edit.extent.value_or(Interval{place.params.low(), place.params.high()});
  return edited(
      {}, {position, stored_tensor_params(extent, edit.bits ? DType::UInt16 : place.params.type)});
}

Suspect StoredQuantizers::describe(size_t position, const RangeStatistics& ranges,
                                   Workspace& workspace) const {
  const StoredPlace& place = places_[position];
  Suspect suspect{.params = place.params};
  if (place.weights) {
    suspect.channel_peaks =
        place.has_one_scale ? peaks_along(place.weights, place.axis) : std::vector<float>();
    return suspect;
  }
  // Measure the tensor after the pair's clamp, since that may be a folded ReLU.
  const Graph unrounded = with_only({});
  const Node& quantize = graph_.node(place.node);
  const ValueId clamped =
      graph_.node(graph_.consumers(quantize.outputs.front()).front()).outputs.front();
  Layout layout{.tensors = {{clamped}}, .tensor_of = std::vector(unrounded.values().size(), kNone)};
  layout.tensor_of[clamped] = 0;
  suspect.statistics = gather_statistics(unrounded, layout, workspace).front();
  suspect.seen = suspect.statistics.range;
  suspect.parts = parts_of(graph_, quantize.inputs.front(), ranges);
  return suspect;
}

}  // namespace plumb
