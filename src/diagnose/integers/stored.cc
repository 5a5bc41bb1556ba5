#include "diagnose/integers/stored.h"

#include <fmt/core.h>

#include <cmath>

#include "graph/rewrite.h"
#include "measure/figures.h"
#include "ops/evaluate.h"
#include "ops/registry.h"
#include "quantize/layout.h"
#include "quantize/plan.h"

namespace plumb {
namespace {

int bits_of(DType type) {
  return static_cast<int>(8 * size_of(type));
}

/// The grid of a QuantizeLinear with one constant scale, all of whose readers undo it.
std::optional<QuantParams> params_of_pair(const Graph& graph, const Node& node) {
  const Tensor& scale = graph.constant(node.inputs[1]);
  const Tensor zero = node.inputs.size() > 2 && node.inputs[2] != kNone
                          ? graph.constant(node.inputs[2])
                          : Tensor::scalar(0);
  const ValueId result = node.outputs.front();
  const auto undoes = [&](NodeId reader) {
    const Node& next = graph.node(reader);
    return next.op->type() == "DequantizeLinear" && graph.constant(next.inputs[1]).size() == 1 &&
           graph.constant(next.inputs[1]).to_double() == scale.to_double();
  };
  if (graph.constant(node.inputs[0]) || scale.size() != 1 || zero.size() != 1 ||
      scale.dtype() != DType::Float32 || graph.value(node.inputs[0]).dtype != DType::Float32 ||
      graph.is_output(result) ||
      !std::all_of(graph.consumers(result).begin(), graph.consumers(result).end(), undoes)) {
    return std::nullopt;
  }
  const DType type = graph.value(result).dtype;
  const bool is_signed = type == DType::Int8 || type == DType::Int16;
  const int least = is_signed ? -(1 << (bits_of(type) - 1)) : 0;
  return QuantParams{static_cast<float>(scale.to_double()), static_cast<int>(zero.to_int64()),
                     least, least + (1 << bits_of(type)) - 1, type};
}

/// The value of a constant that stands behind QuantizeLinear and DequantizeLinear nodes, if it
/// does.
Tensor behind_pair(const Graph& graph, ValueId id) {
  const NodeId producer = id == kNone ? kNone : graph.producer(id);
  if (producer == kNone || !graph.node(producer).op->type().ends_with("uantizeLinear")) {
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

Tensor rounded_by_channel(const Tensor& weights, size_t axis, int bits) {
  std::vector<float> steps = peaks_along(weights, axis);
  for (float& step : steps) {
    step = weight_params(step, bits, {}).scale;
  }
  const auto run = static_cast<size_t>(strides_of(weights.shape())[axis]);
  Tensor rounded = weights.clone();
  size_t position = 0;
  for (float& weight : rounded.mutable_values<float>()) {
    const float step = steps[position++ / run % steps.size()];
    weight = step * std::rint(weight / step);
  }
  return rounded;
}

/// Edits one graph's pairs.
class PairEditor {
 public:
  PairEditor(const Graph& graph, Rewrite& rewrite) : graph_(graph), rewrite_(rewrite) {}

  void clamp_only(NodeId quantize, Interval clamp) {
    const ValueId low = constant(Tensor::scalar(clamp.low));
    const ValueId high = constant(Tensor::scalar(clamp.high));
    const ValueId raised = rewrite_.add_value("raised", DType::Float32);
    rewrite_.replace(
        {quantize},
        {{.op = op("Max"), .inputs = {graph_.node(quantize).inputs[0], low}, .outputs = {raised}}});
    for (const NodeId reader : graph_.consumers(graph_.node(quantize).outputs.front())) {
      const Node& old = graph_.node(reader);
      rewrite_.replace(
          {reader},
          {{.name = old.name, .op = op("Min"), .inputs = {raised, high}, .outputs = old.outputs}});
    }
  }

  void requantize(NodeId quantize, const QuantParams& grid) {
    const ValueId scale = constant(Tensor::scalar(grid.scale));
    const ValueId zero = constant(Tensor::scalar(grid.zero_point).converted(grid.type));
    std::vector<NodeId> nodes = graph_.consumers(graph_.node(quantize).outputs.front());
    nodes.push_back(quantize);
    rewrite_.set_type(graph_.node(quantize).outputs.front(), grid.type);
    for (const NodeId id : nodes) {
      Node node = graph_.node(id);
      node.op = op(node.op->type().c_str());
      node.inputs = {node.inputs.front(), scale, zero};
      rewrite_.replace({id}, {std::move(node)});
    }
  }

  void set_weights(NodeId layer, const Tensor& weights) {
    Node node = graph_.node(layer);
    node.inputs[1] = constant(weights);
    rewrite_.replace({layer}, {std::move(node)});
  }

 private:
  ValueId constant(Tensor value) {
    return rewrite_.add_constant(fmt::format("experiment_{}", count_++), std::move(value));
  }
  OpPtr op(const char* type) const { return make_op({.type = type, .opset = graph_.opset()}); }

  const Graph& graph_;
  Rewrite& rewrite_;
  size_t count_ = 0;
};

}  // namespace

StoredQuantizers::StoredQuantizers(Graph graph, const Graph* reference,
                                   const RangeStatistics& reference_ranges)
    : graph_(std::move(graph)) {
  std::map<std::string, Tensor> originals;
  for (const Node& node : reference != nullptr ? reference->nodes() : std::vector<Node>()) {
    if (is_layer(node) && reference->constant(node.inputs[1]).dtype() == DType::Float32) {
      originals[node.name] = reference->constant(node.inputs[1]);
      // As ONNX Runtime's quantizer names a QLinearConv.
      originals.emplace(node.name + "_quant", reference->constant(node.inputs[1]));
    }
  }
  for (NodeId id = 0; id < graph_.nodes().size(); ++id) {
    if (graph_.node(id).op->type() == "QuantizeLinear") {
      add_pair(id, reference, reference_ranges);
    } else if (is_layer(graph_.node(id))) {
      add_weights(id, originals);
    }
  }
}

void StoredQuantizers::add_pair(NodeId id, const Graph* reference,
                                const RangeStatistics& reference_ranges) {
  const Node& node = graph_.node(id);
  const std::optional<QuantParams> grid = params_of_pair(graph_, node);
  if (!grid) {
    return;
  }
  Interval clamp{grid->low(), grid->high()};
  const ValueId twin =
      reference != nullptr ? reference->find_value(graph_.value(node.inputs[0]).name) : kNone;
  if (twin != kNone) {
    // A tensor that the reference goes on to clamp may have lent its name to the folded one.
    const std::vector<NodeId>& readers = reference->consumers(twin);
    const bool is_folded = readers.size() == 1 && (reference->node(readers[0]).op->is("Relu") ||
                                                   reference->node(readers[0]).op->is("Clip"));
    const Range& range =
        reference_ranges[reference->value(is_folded ? reference->node(readers[0]).outputs[0]
                                                    : twin)]
            .range;
    clamp = {std::min(clamp.low, static_cast<float>(range.min())),
             std::max(clamp.high, static_cast<float>(range.max()))};
  }
  Quantizer quantizer = quantizer_of(graph_, node.inputs[0], bits_of(grid->type));
  if (graph_.producer(node.inputs[0]) == kNone) {
    quantizer.node = node.name;
  }
  quantizers_.push_back(std::move(quantizer));
  places_.push_back({.node = id, .grid = *grid, .clamp = clamp});
}

void StoredQuantizers::add_weights(NodeId id, const std::map<std::string, Tensor>& originals) {
  const Node& node = graph_.node(id);
  const auto original = originals.find(node.name);
  const NodeId producer = graph_.producer(node.inputs[1]);
  if (original == originals.end() || producer == kNone ||
      graph_.node(producer).op->type() != "DequantizeLinear") {
    return;
  }
  const Node& dequantize = graph_.node(producer);
  const Tensor& scales = graph_.constant(dequantize.inputs[1]);
  const std::vector<double> steps = scales ? scales.to_doubles() : std::vector<double>();
  if (steps.empty() || !is_rounding_of(behind_pair(graph_, node.inputs[1]), original->second,
                                       *std::max_element(steps.begin(), steps.end()))) {
    return;
  }
  const int bits = bits_of(graph_.value(dequantize.inputs[0]).dtype);
  quantizers_.push_back(
      {true, node.name, node.op->type(), graph_.value(node.inputs[1]).name, bits});
  places_.push_back(
      {.node = id,
       .grid = weight_params(static_cast<float>(range_of(original->second).peak()), bits, {}),
       .weights = original->second,
       .axis = output_axis_of_weights(node, original->second.rank()),
       .has_one_scale = steps.size() == 1});
  places_.back().grid.scale = static_cast<float>(*std::max_element(steps.begin(), steps.end()));
}

Graph StoredQuantizers::edited(const Sites& active, const Substitute& substitute) const {
  Rewrite rewrite(graph_);
  PairEditor editor(graph_, rewrite);
  for (size_t i = 0; i < places_.size(); ++i) {
    const StoredPlace& place = places_[i];
    if (active.contains(i)) {
      continue;
    }
    if (place.weights) {
      editor.set_weights(place.node, i == substitute.position ? substitute.weights : place.weights);
    } else if (i == substitute.position) {
      editor.requantize(place.node, substitute.grid);
    } else {
      editor.clamp_only(place.node, place.clamp);
    }
  }
  return std::move(rewrite).finish();
}

Graph StoredQuantizers::with_edited(size_t position, const QuantizerEdit& edit) const {
  const StoredPlace& place = places_[position];
  const int bits = quantizers_[position].bits;
  if (place.weights) {
    return edited(
        {}, {.position = position, .weights = rounded_by_channel(place.weights, place.axis, bits)});
  }
  if (edit.bits > NumberFormat::kMostBits) {
    return with_only({});
  }
  // A QuantizeLinear fills its type, so any more bits are 16.
  const Interval extent = edit.extent.value_or(Interval{place.grid.low(), place.grid.high()});
  return edited(
      {}, {position, activation_params(extent, edit.bits ? NumberFormat::kMostBits : bits, {})});
}

Suspect StoredQuantizers::describe(size_t position, const RangeStatistics& ranges,
                                   Workspace& workspace) const {
  const StoredPlace& place = places_[position];
  Suspect suspect{.params = place.grid};
  if (place.weights) {
    suspect.channel_peaks =
        place.has_one_scale ? peaks_along(place.weights, place.axis) : std::vector<float>();
    return suspect;
  }
  // What the pair's readers get when it only clamps, since it may stand for a ReLU too.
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
