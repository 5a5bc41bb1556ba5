#include "quantize/plan.h"

#include <utility>

#include "compare/probe_set.h"
#include "graph/match.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

/// From `kBitsForHeadroom` bits up, and in FP8, ranges are widened by this factor: losing a bit of
/// precision costs less than clipping data that exceeds the calibrated range.
constexpr float kWideHeadroom = 2;
constexpr int kBitsForHeadroom = 14;

bool allows_per_channel(const Node& node, const Tensor& weights, const Scheme& scheme) {
  if (node.op->is("ConvTranspose")) {
    // With groups, no axis of the weights runs over the output channels.
    return node.op->attribute<int64_t>("group", 1) == 1 && scheme.allows_transposed_per_channel;
  }
  // ONNX Runtime's integer kernel refuses such scales for a batch of matrices.
  return !node.op->is("MatMul") || weights.rank() == 2;
}

bool matches(const LayerRule& rule, const Node& node) {
  return std::any_of(node.sources.begin(), node.sources.end(),
                     [&](const std::string& name) { return glob_matches(rule.glob, name); });
}

/// A layer's rule covers its weights, input and result. Any other node's covers its results.
void apply_rule(IntegerPlan& plan, const LayerRule& rule) {
  const Graph& graph = plan.graph();
  const NumberFormat format = rule.format.is_quantized() ? rule.format : DType::Float32;
  const auto pin = [&](ValueId id) {
    const size_t tensor = plan.layout().tensor_of[id];
    if (tensor != kNone) {
      plan.choose(tensor, format, plan.scheme.calibration);
      plan.tensors[tensor].is_pinned = true;
    }
    return tensor != kNone;
  };
  bool is_used = false;
  for (size_t i = 0; i < plan.weights.size(); ++i) {
    const WeightedLayer& layer = plan.layout().layers[i];
    if (matches(rule, graph.node(layer.node))) {
      plan.set_weights(i, format);
      plan.weights[i].is_pinned = is_used = true;
      if (!layer.is_table) {
        pin(graph.node(layer.node).inputs.front());
        pin(layer.result);
      }
    }
  }
  for (const Node& node : graph.nodes()) {
    for (const ValueId output : matches(rule, node) ? node.outputs : std::vector<ValueId>()) {
      is_used = pin(output) || format.is_float() || is_used;
    }
  }
  if (!is_used) {
    fail(ErrorKind::Usage,
         "<<layer-precision>> '{}' matches no layer with weights, and no node whose result is "
         "rounded; <<plumb inspect>> lists the nodes, and * stands for any text",
         rule.glob);
  }
}

std::vector<QuantParams> weight_params_of(const IntegerPlan& plan, size_t index) {
  const WeightChoice& choice = plan.weights[index];
  std::vector<QuantParams> all_params;
  for (const float reach : choice.compensated ? choice.compensated->reaches
                                              : plan.source->weights[index]->reaches(
                                                    plan.graph(), plan.layout().layers[index],
                                                    plan.weight_rule(index))) {
    all_params.push_back(weight_params(std::min(reach, choice.limit), choice.format, plan.scheme));
  }
  return all_params;
}

Granularity granularity_of(const Graph& graph, const WeightedLayer& layer, const Scheme& scheme) {
  const Node& node = graph.node(layer.node);
  const Tensor& weights = weights_of(graph, layer);
  // OpenVINO refuses a last block that is shorter than the others.
  if (scheme.block_size > 0 && weights.rank() == 2 &&
      weights.shape()[1 - layer.weight_axis] % scheme.block_size == 0) {
    return Granularity::Block;
  }
  return scheme.per_channel && allows_per_channel(node, weights, scheme) ? Granularity::Channel
                                                                         : Granularity::Tensor;
}

}  // namespace

WeightRule IntegerPlan::weight_rule(size_t layer) const {
  const auto is_byte = [](const NumberFormat& format) {
    return format.is_quantized() && !format.is_float8() && format.bits <= 8;
  };
  const NumberFormat& format = weights[layer].format;
  // Two weights of 7 bits never add up to too much.
  const bool may_saturate = is_byte(format) && format.bits == 8 && input_of(layer) != kNone &&
                            is_byte(tensors[input_of(layer)].format);
  return {.format = format,
          .block_size = scheme.block_size,
          .avoids_saturation = scheme.sums_may_saturate && may_saturate,
          .rounds_ties_away = scheme.rounds_ties_away};
}

size_t IntegerPlan::input_of(size_t layer) const {
  return layout().tensor_of[graph().node(layout().layers[layer].node).inputs.front()];
}

void IntegerPlan::choose(size_t tensor, const NumberFormat& format, Calibration method) {
  const TensorStatistics& statistics = source->statistics[tensor];
  TensorChoice& choice = tensors[tensor];
  // No integer holds an infinity, such as a mask's.
  choice.format = statistics.range.infinities() > 0 ? DType::Float32 : format;
  if (choice.format.is_float()) {
    return;
  }
  choice.extent = choose_extent(statistics, method, format.bits, scheme);
  if ((format.bits >= kBitsForHeadroom || format.is_float8()) && scheme.may_change_calibration &&
      !is_bounded(graph(), layout().tensors[tensor].root)) {
    choice.extent = {kWideHeadroom * choice.extent.low, kWideHeadroom * choice.extent.high};
  }
  // A range that ends at the least bound makes the bounds needless.
  if (const float bound = least_bound(graph(), layout().tensors[tensor].root);
      layout().tensors[tensor].has_channel_bounds &&
      statistics.range.max() <= bound * kBoundSlack) {
    choice.extent.high = std::min(choice.extent.high, bound);
  }
  choice.extent = scheme.device->extent(*this, tensor, choice.extent);
}

void IntegerPlan::widen(size_t tensor, const NumberFormat& format) {
  choose(tensor, format, scheme.is_prescribed ? scheme.calibration : Calibration::MinMax);
  // A result that an importer transposes is rounded only after that.
  const ValueId root = layout().tensors[tensor].root;
  const NodeMatch transpose = NodeMatch::producer(graph(), root).is("Transpose");
  const ValueId result = transpose ? transpose.input(0) : root;
  for (size_t i = 0; i < weights.size() && scheme.widens_weights_with_result; ++i) {
    if (layout().layers[i].result == result && !weights[i].is_pinned &&
        weights[i].format.bits < format.bits) {
      set_weights(i, format);
    }
  }
}

void IntegerPlan::set_weights(size_t layer, const NumberFormat& format) {
  const Granularity scales = std::exchange(weights[layer].format, format).scales;
  // From a DequantizeLinear, ONNX Runtime gives wider weights to a kernel that refuses blocks.
  const bool keeps_blocks =
      is_4_bit(format.type) || (scheme.is_weights_only && scheme.packs_weights && format.bits == 8);
  const bool loses_blocks = scales == Granularity::Block && !keeps_blocks;
  weights[layer].format.scales = loses_blocks ? Granularity::Channel : scales;
  weights[layer].compensated = nullptr;
}

void IntegerPlan::forget_bias_errors() {
  for (WeightChoice& choice : weights) {
    choice.bias_error.clear();
  }
}

std::shared_ptr<CalibratedGraph> with_weights(CalibratedGraph measured,
                                              const CalibratedGraph* like) {
  measured.weights.clear();
  for (size_t i = 0; i < measured.layout.layers.size(); ++i) {
    const WeightedLayer& layer = measured.layout.layers[i];
    const bool is_same =
        like != nullptr && weights_of(like->graph, like->layout.layers[i]).data() ==
                               weights_of(measured.graph, layer).data();
    measured.weights.push_back(is_same ? like->weights[i]
                                       : std::make_shared<LayerWeights>(measured.graph, layer));
  }
  return std::make_shared<CalibratedGraph>(std::move(measured));
}

std::shared_ptr<CalibratedGraph> calibrate(Graph graph, const Scheme& scheme,
                                           Workspace& workspace) {
  Layout layout = find_layout(graph, scheme);
  return calibrate(std::move(graph), std::move(layout), workspace, nullptr);
}

std::shared_ptr<CalibratedGraph> calibrate(Graph graph, Layout layout, Workspace& workspace,
                                           TensorWatcher* also) {
  CalibratedGraph measured{std::move(graph), std::move(layout)};
  // Tuning and the check compare with this graph, on these samples among others.
  const ProbeSet probes(measured.graph, choose_probes(measured.graph), workspace, {});
  measured.statistics =
      gather_statistics(measured.graph, measured.layout, workspace, also, probes.needs());
  for (size_t i = 0; i < measured.statistics.size(); ++i) {
    if (measured.statistics[i].range.nans() > 0) {
      fail(ErrorKind::Usage,
           "'{}' holds NaN on the calibration data, even in float32; <<plumb check>> finds where "
           "that starts",
           measured.graph.value(measured.layout.tensors[i].root).name);
    }
  }
  return with_weights(std::move(measured));
}

IntegerPlan make_integer_plan(std::shared_ptr<CalibratedGraph> source, const Scheme& scheme) {
  IntegerPlan plan{std::move(source), scheme};
  for (const WeightedLayer& layer : plan.layout().layers) {
    plan.weights.push_back({scheme.format_with(scheme.weight_bits)});
    plan.weights.back().format.scales = granularity_of(plan.graph(), layer, scheme);
    if (layer.is_table && scheme.is_weights_only && !scheme.allows_4_bit_tables) {
      plan.set_weights(plan.weights.size() - 1, NumberFormat::integer(8));
    }
  }
  plan.tensors.resize(plan.layout().tensors.size());
  for (size_t i = 0; i < plan.tensors.size(); ++i) {
    plan.choose(i, scheme.format_with(scheme.activation_bits), scheme.calibration);
  }
  scheme.device->configure(plan);
  for (const LayerRule& rule : scheme.layers) {
    apply_rule(plan, rule);
  }
  scheme.device->fuse(plan);
  if (std::any_of(scheme.layers.begin(), scheme.layers.end(),
                  [](const LayerRule& rule) { return rule.format.is_narrow_float(); })) {
    plan.floats = make_plan(plan.graph(), {.layers = scheme.layers,
                                           .accumulator = scheme.accumulator,
                                           .arithmetic = scheme.arithmetic});
  }
  return plan;
}

PlanParams params_of(const IntegerPlan& plan) {
  PlanParams all_params;
  for (const TensorChoice& choice : plan.tensors) {
    all_params.tensors.push_back(
        choice.format.is_float() ? QuantParams()
                                 : activation_params(choice.extent, choice.format, plan.scheme));
  }
  for (size_t i = 0; i < plan.weights.size(); ++i) {
    // Where activations are rounded too, a device may fit other scales to those of a skipped layer.
    const WeightChoice& choice = plan.weights[i];
    const bool is_unused =
        choice.format.is_float() || (choice.is_skipped && plan.scheme.is_weights_only);
    all_params.weights.push_back(is_unused ? std::vector<QuantParams>()
                                           : weight_params_of(plan, i));
  }
  plan.scheme.device->fit(plan, all_params);
  return all_params;
}

}  // namespace plumb
