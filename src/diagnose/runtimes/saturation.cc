#include "diagnose/runtimes/saturation.h"

#include <algorithm>
#include <limits>

#include "ops/evaluate.h"
#include "ops/nn/conv.h"
#include "ops/quantized/quantize.h"
#include "ops/registry.h"

namespace plumb {
namespace {

/// Kernels move signed values into 0..255, since the instruction takes one unsigned operand.
constexpr float kSignedShift = 128;

/// The stored integers behind one input of a layer.
struct StoredLevels {
  Tensor levels;  // float32
  std::vector<double> scales;
  float zero_point = 0;
  DType dtype = DType::Undefined;
};

/// A layer as a product of two matrices, each with one row for each sum's terms.
struct Factors {
  std::vector<float> rows;  // the input's, one for each place in the result
  std::vector<float> filters;
  size_t terms = 0;
  size_t places_per_channel = 1;  // more than 1 where the result has its channels first
};

std::optional<StoredLevels> levels_behind(const Graph& graph, ValueId id,
                                          const std::function<Tensor(ValueId)>& value_of) {
  const NodeId producer = graph.producer(id);
  if (producer == kNone || !is_dequantize(*graph.node(producer).op)) {
    return std::nullopt;
  }
  const std::vector<ValueId>& inputs = graph.node(producer).inputs;
  const Tensor levels = value_of(inputs[0]);
  const bool has_zero_point = inputs.size() > 2 && inputs[2] != kNone;
  return StoredLevels{
      levels.converted(DType::Float32), value_of(inputs[1]).to_doubles(),
      has_zero_point ? static_cast<float>(value_of(inputs[2]).to_doubles().at(0)) : 0,
      levels.dtype()};
}

std::vector<float> elements_of(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

std::vector<float> elements_in_order(const Tensor& tensor, const std::vector<int64_t>& order) {
  return elements_of(
      evaluate(make_op({.type = "Transpose", .attributes = {{"perm", order}}}), {tensor})[0]);
}

/// The terms run over the taps and, for each tap, over the channels, as kernels pack them.
Factors convolution_factors(const Conv& conv, const StoredLevels& input, const Tensor& weights) {
  const Window window = conv.window(input.levels.shape(), weights.shape());
  const int64_t channels = weights.shape()[1];
  const int64_t area = volume_of(window, &WindowAxis::input);
  const int64_t taps = volume_of(window, &WindowAxis::kernel);
  const int64_t places = volume_of(window, &WindowAxis::output);
  Factors factors{.filters = elements_in_order(
                      weights.reshaped({weights.shape()[0], channels, taps}), {0, 2, 1}),
                  .terms = static_cast<size_t>(taps * channels),
                  .places_per_channel = static_cast<size_t>(places)};

  const std::vector<float> pixels = elements_in_order(
      input.levels.reshaped({input.levels.shape()[0], channels, area}), {0, 2, 1});
  std::vector<WindowTap> inside;
  for (int64_t row = 0; row < input.levels.shape()[0] * places; ++row) {
    factors.rows.resize(factors.rows.size() + factors.terms, input.zero_point);
    find_taps(window, row % places, inside);
    for (const WindowTap& tap : inside) {
      std::copy_n(pixels.begin() + (row / places * area + tap.offset) * channels, channels,
                  factors.rows.end() - (taps - tap.tap) * channels);
    }
  }
  return factors;
}

std::optional<Factors> factors_of(const Op& op, const StoredLevels& input, const Tensor& weights) {
  if (const auto* conv = dynamic_cast<const Conv*>(&op)) {
    return conv->groups() == 1 ? std::optional(convolution_factors(*conv, input, weights))
                               : std::nullopt;
  }
  if (weights.rank() != 2) {
    return std::nullopt;
  }
  const bool is_transposed = op.attribute<int64_t>("transB", 0) != 0;
  return Factors{elements_of(input.levels),
                 is_transposed ? elements_of(weights) : elements_in_order(weights, {1, 0}),
                 static_cast<size_t>(weights.shape()[is_transposed ? 1 : 0])};
}

/// The error in one dot product from saturating each pair of products to int16.
float loss_of(const float* row, const float* filter, size_t terms, float shift) {
  using Limits = std::numeric_limits<int16_t>;
  float loss = 0;
  for (size_t i = 0; i + 1 < terms; i += 2) {
    const float pair = (row[i] + shift) * filter[i] + (row[i + 1] + shift) * filter[i + 1];
    loss += std::clamp<float>(pair, Limits::min(), Limits::max()) - pair;
  }
  return loss;
}

Tensor with_losses(const Tensor& exact, const Factors& factors, const StoredLevels& input,
                   const std::vector<double>& weight_scales) {
  Tensor result = exact.converted(DType::Float32).clone();
  const std::span<float> values = result.mutable_values<float>();
  const size_t channels = factors.filters.size() / factors.terms;
  const size_t places = factors.places_per_channel;
  const float shift = input.dtype == DType::Int8 ? kSignedShift : 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t channel = i / places % channels;
    const size_t row = i / (places * channels) * places + i % places;
    const float loss = loss_of(&factors.rows[row * factors.terms],
                               &factors.filters[channel * factors.terms], factors.terms, shift);
    values[i] +=
        static_cast<float>(loss * input.scales[0] * weight_scales[channel % weight_scales.size()]);
  }
  return result;
}

}  // namespace

bool may_saturate(const Node& node) {
  return is_layer(node) && !node.op->is("ConvTranspose");
}

std::optional<Variant> saturating_variant(const Graph& graph, const Node& node,
                                          const std::function<Tensor(ValueId)>& value_of,
                                          const OpRunner& runner) {
  if (!may_saturate(node)) {
    return std::nullopt;
  }
  const std::optional<StoredLevels> input = levels_behind(graph, node.inputs[0], value_of);
  const std::optional<StoredLevels> weights = levels_behind(graph, node.inputs[1], value_of);
  if (!input || !weights || size_of(input->dtype) != 1 || weights->dtype != DType::Int8 ||
      input->levels.size() == 0 || weights->levels.size() == 0) {
    return std::nullopt;
  }
  const auto compute = [op = node.op, input, weights, runner](const Tensors& inputs) {
    Tensors results = runner.run(op, inputs);
    const std::optional<Factors> factors = factors_of(*op, *input, weights->levels);
    // The sizes differ for a Gemm whose first input is transposed.
    if (factors &&
        factors->rows.size() / factors->terms * (factors->filters.size() / factors->terms) ==
            static_cast<size_t>(results[0].size())) {
      results[0] = with_losses(results[0], *factors, *input, weights->scales);
    }
    return results;
  };
  return Variant{std::string(kSaturationBehaviour), compute};
}

}  // namespace plumb
