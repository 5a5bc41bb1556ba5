#include "diagnose/floats/half_loss.h"

#include <algorithm>
#include <cmath>

#include "diagnose/remedies/inner_peak.h"
#include "ops/half_arithmetic.h"
#include "ops/op_reader.h"

namespace plumb {
namespace {

/// The error of a sum with 1 that nearly cancels, as exp(x) - 1 or 1 + erf(x). Its sign varies.
constexpr HalfLoss kLossBesideOne{.rms = 0x1p-13};

/// The number of products in one result of a convolution or matrix product.
double contracted_length(const Op& op, const Shape& data, const Shape& weights) {
  const std::optional<LayerTraits> layer = op.traits().layer;
  if (data.empty() || weights.empty()) {
    return 1;
  }
  if (!layer || !(layer->is_convolution || op.is("Gemm"))) {
    return static_cast<double>(data.back());
  }
  const int64_t channels = weights[resolve_axis(layer->weight_channel_axis, weights.size())];
  return static_cast<double>(element_count(weights)) /
         static_cast<double>(std::max<int64_t>(channels, 1));
}

/// Whether an error in an input reaches the result at its own size, or less.
bool has_unit_gain(const Op& op) {
  const Traits traits = op.traits();
  return traits.moves_data() || traits.activation == Activation::Clamp ||
         traits.activation == Activation::Leaky ||
         op.is_any({"Add", "Sub", "Sum", "Neg", "Abs", "Max", "Min", "Where", "MaxPool"});
}

}  // namespace

HalfLoss HalfLoss::summed(double terms) const {
  return {mean * terms, mean * terms + rms * std::sqrt(terms)};
}

HalfLoss larger_of(const HalfLoss& a, const HalfLoss& b) {
  return {std::max(a.mean, b.mean), std::max(a.rms, b.rms)};
}

HalfLoss flushing_loss(const SmallSums& subnormals, int64_t count) {
  const auto elements = static_cast<double>(std::max<int64_t>(count, 1));
  return {subnormals.magnitudes / elements, std::sqrt(subnormals.squares / elements)};
}

HalfLoss estimate_loss(const Graph& graph, const Node& node, const ScreenedTensors& tensors) {
  const Op& op = *node.op;
  const auto facts = [&](size_t i) -> const TensorFacts& {
    return tensors.facts_of(node.input(i));
  };
  const auto loss = [&](size_t i) { return tensors.loss_of(node.input(i)); };
  const auto rms = [&](size_t i) { return facts(i).latest.root_mean_square(); };
  if (op.traits().layer || op.is("Einsum") || op.type() == "FusedMatMul") {
    return larger_of(loss(0).times(rms(1)), loss(1).times(rms(0)))
        .summed(contracted_length(op, facts(0).shape, facts(1).shape));
  }
  const auto is_constant = [&](size_t i) {
    return static_cast<bool>(graph.constant(node.input(i)));
  };
  if (op.is("Mul")) {
    // A model's largest factors are often there to bring up its faintest channels.
    const auto gain = [&](size_t i) { return is_constant(i) ? facts(i).latest.peak() : rms(i); };
    return larger_of(loss(0).times(gain(1)), loss(1).times(gain(0)));
  }
  if (op.is("Div") && is_constant(1)) {
    return loss(0).times(1 / facts(1).latest.smallest());
  }
  const bool averages = op.is_any({"AveragePool", "GlobalAveragePool", "ReduceMean"});
  if (averages || op.is_any({"ReduceSum", "ReduceL1"})) {
    const double terms = std::max(
        pooled_length(op, facts(0).shape, tensors.facts_of(node.outputs.front()).shape), 1.0);
    return loss(0).summed(terms).times(averages ? 1 / terms : 1);
  }
  if (op.is_any({"Softplus", "Mish", "Elu", "Selu", "Celu"}) ||
      (op.type().ends_with("Gelu") && facts(0).latest.min() < -1)) {
    return larger_of(loss(0), kLossBesideOne);
  }
  HalfLoss largest;
  if (has_unit_gain(op)) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      largest = larger_of(largest, loss(i));
    }
  }
  return largest;
}

}  // namespace plumb
