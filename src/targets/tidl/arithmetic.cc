#include "targets/tidl/arithmetic.h"

#include <cmath>

#include "graph/match.h"
#include "targets/tidl/folding.h"
#include "targets/tidl/scheme.h"

namespace plumb::tidl {
namespace {

constexpr float kSumHeadroom = 1.25F;
constexpr float kRelu6Bound = 6;
constexpr float kMediansKept = 16;

bool is_relu6(const Graph& graph, const Node& node) {
  const auto is = [&](size_t input, double bound) {
    const Tensor& given = graph.constant(node.inputs[input]);
    return given.size() == 1 && given.to_double() == bound;
  };
  return node.op->is("Clip") && node.inputs.size() == 3 && is(1, 0) && is(2, kRelu6Bound);
}

bool is_inner_product(const IntegerPlan& plan, ValueId id) {
  const std::vector<WeightedLayer>& layers = plan.layout().layers;
  return std::any_of(layers.begin(), layers.end(), [&](const WeightedLayer& layer) {
    return layer.result == id && plan.graph().node(layer.node).op->is_any({"Gemm", "MatMul"});
  });
}

bool is_rounded(const IntegerPlan& plan, size_t layer) {
  return plan.weights[layer].format.is_quantized() &&
         plan.tensors[plan.input_of(layer)].format.is_quantized();
}

/// How a layer keeps its bias: an integer of `bits`, times a multiplier of `multiplier_bits`.
struct BiasFormat {
  int bits = 8;
  int multiplier_bits = 8;
};

BiasFormat bias_format(const IntegerPlan& plan, const PlanParams& all_params, size_t layer) {
  const QuantParams& input = all_params.tensors[plan.input_of(layer)];
  const int own = plan.weights[layer].format.bits;
  // A layer that reads a 16-bit tensor runs in 16 bits, whatever its weights need.
  const int bits = own <= 8 && size_of(input.type) > 1 ? NumberFormat::kMostBits : own;
  return {bits, bits - (input.least < 0 ? 1 : 0)};
}

float coarsest_scale(const std::vector<QuantParams>& all_params) {
  return std::max_element(all_params.begin(), all_params.end(),
                          [](const auto& a, const auto& b) { return a.scale < b.scale; })
      ->scale;
}

/// The smallest weight scale at which the bias still fits its format.
float finest_weight_scale(const IntegerPlan& plan, const PlanParams& all_params, size_t layer) {
  const std::optional<Settings>& config = config_of(plan.scheme);
  if (plan.weights[layer].has_exact_bias || (config && config->has(kBiasMaySaturate)) ||
      !plan.graph().node(plan.layout().layers[layer].node).op->is("Conv")) {
    return 0;
  }
  const BiasFormat format = bias_format(plan, all_params, layer);
  const float scale =
      std::ldexp(bias_peak(plan, layer) / all_params.tensors[plan.input_of(layer)].scale,
                 1 - format.bits - format.multiplier_bits);
  return plan.scheme.power_of_two && scale > 0 ? power_of_two_above(scale) : scale;
}

/// Raises the scales to at least `finest`. TIDL has only a shift for each channel, so their scales
/// must differ by powers of two.
void coarsen_weights(std::vector<QuantParams>& weights, float finest) {
  const float coarsest = std::max(coarsest_scale(weights), finest);
  for (QuantParams& params : weights) {
    params.scale = coarsest * power_of_two_above(std::max(params.scale, finest) / coarsest);
  }
}

/// Makes the output scale a power of two times the accumulator's. If the activation bounds the
/// output's range, the weight scale is adjusted instead.
void make_shift_plain(const IntegerPlan& plan, PlanParams& all_params, size_t layer) {
  const ValueId result = plan.layout().layers[layer].result;
  const size_t tensor = plan.layout().tensor_of[result];
  if (tensor == kNone || plan.tensors[tensor].format.is_float()) {
    return;
  }
  float& result_scale = all_params.tensors[tensor].scale;
  const float sum_scale =
      all_params.tensors[plan.input_of(layer)].scale * coarsest_scale(all_params.weights[layer]);
  if (is_bounded(plan.graph(), result) && result_scale >= sum_scale) {
    const float ratio = sum_scale / result_scale;
    for (QuantParams& params : all_params.weights[layer]) {
      params.scale *= power_of_two_above(ratio) / ratio;
    }
  } else {
    result_scale = sum_scale * std::max(1.0F, power_of_two_above(result_scale / sum_scale));
  }
}

/// TIDL may also raise a layer's input scale so that the bias fits. By how much is not known, so
/// here the input loses at most the bits that it has in excess of the weights.
void coarsen_input(const IntegerPlan& plan, PlanParams& all_params, size_t layer) {
  const size_t input = plan.input_of(layer);
  const int spare_bits =
      plan.tensors[input].format.bits - bias_format(plan, all_params, layer).bits;
  const float excess =
      finest_weight_scale(plan, all_params, layer) / coarsest_scale(all_params.weights[layer]);
  if (spare_bits > 0 && excess > 1 && !holds_pixels(plan, input)) {
    all_params.tensors[input].scale *=
        std::min(power_of_two_above(excess), std::ldexp(1.0F, spare_bits));
  }
}

void fit_layer(const IntegerPlan& plan, PlanParams& all_params, size_t layer) {
  if (is_rounded(plan, layer)) {
    coarsen_input(plan, all_params, layer);
    coarsen_weights(all_params.weights[layer], finest_weight_scale(plan, all_params, layer));
    make_shift_plain(plan, all_params, layer);
  }
}

/// The finest scale among the rounded tensors that a node reads, or that its fused sum does.
float finest_input_scale(const IntegerPlan& plan, const PlanParams& all_params, const Node& node) {
  float finest = std::numeric_limits<float>::infinity();
  for (const ValueId input : node.inputs) {
    const size_t tensor = input == kNone ? kNone : plan.layout().tensor_of[input];
    if (tensor == kNone) {
      continue;
    }
    const NodeMatch writer = NodeMatch::producer(plan.graph(), input);
    if (plan.tensors[tensor].format.is_quantized()) {
      finest = std::min(finest, all_params.tensors[tensor].scale);
    } else if (node.op->is("Relu") && writer) {
      finest = std::min(finest, finest_input_scale(plan, all_params, *writer));
    }
  }
  return finest;
}

/// A layer without weights also rescales only by a shift, which widens its range by up to 2x.
void shift_from_inputs(const IntegerPlan& plan, PlanParams& all_params, size_t tensor) {
  const ValueId root = plan.layout().tensors[tensor].root;
  const NodeMatch writer = NodeMatch::producer(plan.graph(), root);
  if (!writer || plan.tensors[tensor].format.is_float() ||
      !(writer.is_any({"Add", "Relu", "Concat"}) || writer->op->type().ends_with("AveragePool"))) {
    return;
  }
  if (const float finest = finest_input_scale(plan, all_params, *writer); std::isfinite(finest)) {
    float& scale = all_params.tensors[tensor].scale;
    scale = finest * power_of_two_above(scale / finest);
  }
}

}  // namespace

Interval device_extent(const IntegerPlan& plan, size_t tensor, Interval calibrated) {
  const ValueId root = plan.layout().tensors[tensor].root;
  const NodeMatch writer = NodeMatch::producer(plan.graph(), root);
  if (holds_pixels(plan, tensor)) {
    return {0, std::ldexp(1.0F, plan.tensors[tensor].format.bits)};
  }
  if (writer && is_relu6(plan.graph(), *writer)) {
    return {0, kRelu6Bound};
  }
  if (is_inner_product(plan, root) || writer.is("GlobalAveragePool")) {
    return {kSumHeadroom * calibrated.low, kSumHeadroom * calibrated.high};
  }
  return calibrated;
}

void spare_fused_sums(IntegerPlan& plan) {
  const Graph& graph = plan.graph();
  for (size_t tensor = 0; tensor < plan.tensors.size(); ++tensor) {
    const ValueId root = plan.layout().tensors[tensor].root;
    const NodeMatch writer = NodeMatch::producer(graph, root);
    if (!writer.is("Add") || graph.consumers(root).size() != 1) {
      continue;
    }
    const Node& reader = graph.node(graph.consumers(root).front());
    if (reader.op->is("Relu") || is_relu6(graph, reader)) {
      plan.tensors[tensor] = {.format = DType::Float32, .is_pinned = true};
    }
  }
}

void fit_params(const IntegerPlan& plan, PlanParams& all_params) {
  std::vector<size_t> layer_of(plan.tensors.size(), kNone);
  std::vector<size_t> last_layers;
  for (size_t layer = 0; layer < plan.weights.size(); ++layer) {
    const size_t tensor = plan.layout().tensor_of[plan.layout().layers[layer].result];
    (tensor == kNone ? last_layers.emplace_back() : layer_of[tensor]) = layer;
  }
  // In running order, since each scale follows from those before it.
  for (size_t tensor = 0; tensor < plan.tensors.size(); ++tensor) {
    if (layer_of[tensor] != kNone) {
      fit_layer(plan, all_params, layer_of[tensor]);
    } else {
      shift_from_inputs(plan, all_params, tensor);
    }
  }
  for (const size_t layer : last_layers) {
    fit_layer(plan, all_params, layer);
  }
}

float bias_peak(const IntegerPlan& plan, size_t layer) {
  const Tensor& bias = bias_of(plan.graph(), plan.layout().layers[layer]);
  return bias ? static_cast<float>(peak_of(bias.values<float>())) : 0;
}

void round_bias(const IntegerPlan& plan, const PlanParams& all_params, size_t layer,
                std::span<float> bias) {
  if (!is_rounded(plan, layer) || plan.weights[layer].has_exact_bias) {
    return;
  }
  const BiasFormat format = bias_format(plan, all_params, layer);
  const double levels = std::exp2(format.bits - 1);
  const std::vector<QuantParams>& weights = all_params.weights[layer];
  const double shared_peak = peak_of(bias);
  for (size_t i = 0; i < bias.size(); ++i) {
    const double peak = weights.size() == 1 ? shared_peak : std::abs(bias[i]);
    const double sum_scale = static_cast<double>(all_params.tensors[plan.input_of(layer)].scale) *
                             weights[i % weights.size()].scale;
    const double multiplier = std::clamp(std::ceil(peak / levels / sum_scale), 1.0,
                                         std::exp2(format.multiplier_bits) - 1);
    const double step = multiplier * sum_scale;
    bias[i] =
        static_cast<float>(step * std::clamp(std::round(bias[i] / step), -levels, levels - 1));
  }
}

float clipping_limit(const Tensor& weights, int bits) {
  std::vector<float> sizes;
  for (const float weight : weights.values<float>()) {
    sizes.push_back(std::isnan(weight) ? 0 : std::abs(weight));
  }
  const auto median = sizes.begin() + std::ssize(sizes) / 2;
  std::nth_element(sizes.begin(), median, sizes.end());
  const float bulk = kMediansKept * *median;
  const float peak = *std::max_element(median, sizes.end());
  const bool clips = bulk > 1 && peak > bulk && peak > std::ldexp(1.0F, bits - 4) - 1;
  return clips ? power_of_two_above(bulk) - 1 : std::numeric_limits<float>::infinity();
}

}  // namespace plumb::tidl
