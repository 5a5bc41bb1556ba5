#include "engine/integer/facts.h"

#include <algorithm>
#include <cmath>

#include "engine/lowering.h"
#include "ops/nn/conv.h"

namespace plumb::integer {
namespace {

bool fits_float(double value) {
  return std::abs(value) <= std::numeric_limits<float>::max();
}

/// Where QuantizeLinear puts a bound, counted from the zero point. Since that operator keeps order,
/// bounding before it and bounding to these steps after it are the same.
float steps_of(float bound, const QuantParams& params) {
  return std::clamp(std::nearbyint(bound / params.scale),
                    static_cast<float>(params.least - params.zero_point),
                    static_cast<float>(params.most - params.zero_point));
}

/// The kernels write padding out, so it must be in proportion to the image.
bool has_modest_padding(const Window& window) {
  constexpr int64_t kAlwaysModest = 64;
  return window.size() <= 3 &&
         std::all_of(window.begin(), window.end(), [](const WindowAxis& axis) {
           return axis.position(axis.output - 1, axis.kernel - 1) + axis.pad_begin <
                      3 * axis.input + kAlwaysModest &&
                  axis.pad_begin <= axis.input + kAlwaysModest;
         });
}

}  // namespace

bool is_regular(const QuantParams& params) {
  return params.scale >= 0x1p-100F && params.scale <= 0x1p100F;
}

std::optional<QuantParams> Dequantized::per_tensor() const {
  const auto whole = QuantParams::of(dtype, scales[0], zeros[0]);
  return scales.size() == 1 && is_regular(whole) ? std::optional(whole) : std::nullopt;
}

void Bounds::follow_with(const Bounds& next) {
  floor = std::max(floor, next.floor);
  ceilings.resize(std::max(ceilings.size(), next.ceilings.size()), float{ceilings[0]});
  for (size_t i = 0; i < ceilings.size(); ++i) {
    ceilings[i] =
        std::min(std::max(ceilings[i], next.floor), next.ceilings[i % next.ceilings.size()]);
  }
}

OpPtr integer_op(const Layer& layer, const Bounds& bounds,
                 const std::optional<QuantParams>& params) {
  const double unit = params ? params->scale : 1;
  const auto place = [&](float bound) { return params ? steps_of(bound, *params) : bound; };
  Requantization rule{params ? params->type : DType::Float32, params ? params->zero_point : 0,
                      place(bounds.floor)};
  for (size_t i = 0; i < layer.scales.size(); ++i) {
    if (!fits_float(layer.scales[i] / unit) || !fits_float(layer.biases[i] / unit)) {
      return nullptr;
    }
    rule.multipliers.push_back(static_cast<float>(layer.scales[i] / unit));
    rule.biases.push_back(static_cast<float>(layer.biases[i] / unit));
    rule.ceilings.push_back(place(bounds.ceilings[bounds.ceilings.size() == 1 ? 0 : i]));
  }
  if (auto pool = std::dynamic_pointer_cast<const Pool>(layer.op)) {
    return std::make_shared<IntegerPool>(
        IntegerPool::Parameters{std::move(pool), layer.input_zero, std::move(rule)});
  }
  return std::make_shared<IntegerLayer>(
      IntegerLayer::Parameters{layer.op, layer.input_zero, layer.weight_zeros, std::move(rule)});
}

OpPtr integer_op(const Addition& addition, const Bounds& bounds, const QuantParams& params) {
  QuantizedSum sum{.dtype = params.type,
                   .zero_point = params.zero_point,
                   .floor = steps_of(bounds.floor, params),
                   .ceiling = steps_of(bounds.ceilings[0], params)};
  for (size_t i = 0; i < sum.addends.size(); ++i) {
    const QuantParams& from = addition.params[i];
    const double multiplier = double{from.scale} / params.scale;
    if (!fits_float(multiplier * UINT16_MAX)) {
      return nullptr;
    }
    sum.addends[i] = {from.type, from.zero_point, static_cast<float>(multiplier)};
  }
  return std::make_shared<IntegerAdd>(sum);
}

std::optional<Layer> product_layer(const Trace& trace, const Trace::Step& step,
                                   const Dequantized& input, const Dequantized& weights) {
  const std::optional<QuantParams> params = input.per_tensor();
  const Shape& shape = trace.shape(weights.term);
  const auto* conv = op_of<Conv>(step);
  const size_t axis = conv != nullptr ? 0 : shape.size() - 1;
  if (!params || shape.size() < 2 || (weights.scales.size() > 1 && weights.axis != axis) ||
      (conv != nullptr && !has_modest_padding(conv->window(trace.shape(input.term), shape)))) {
    return std::nullopt;
  }
  Layer layer{step.op,
              {input.term, weights.term},
              params->zero_point,
              weights.zeros,
              conv != nullptr ? 1 : trace[step.outputs[0]].rank() - 1};
  if (std::count(weights.zeros.begin(), weights.zeros.end(), weights.zeros[0]) == shape[axis]) {
    layer.weight_zeros.resize(1);
  }
  layer.biases.resize(static_cast<size_t>(shape[axis]));
  for (size_t i = 0; i < layer.biases.size(); ++i) {
    layer.scales.push_back(double{params->scale} * weights.scales[i % weights.scales.size()]);
  }
  return layer;
}

bool pools_levels(const Trace& trace, const Trace::Step& step) {
  const auto* pool = op_of<Pool>(step);
  if (pool == nullptr || pool->kind() == PoolKind::Lp || step.outputs.size() > 1) {
    return false;
  }
  const Window window = pool->window(trace.shape(step.inputs[0]));
  if (window.empty() || !has_modest_padding(window)) {
    return false;
  }
  for (const WindowAxis& axis : window) {
    for (int64_t at = 0; at < axis.output; ++at) {
      if (axis.taps_inside(at).size() <= 0) {
        return false;
      }
    }
  }
  return true;
}

std::optional<Layer> average_layer(const Trace& trace, const Trace::Step& step,
                                   const Dequantized& input) {
  const Pool& pool = *op_of<Pool>(step);
  const Shape& shape = trace.shape(input.term);
  double scale = input.scales[0];
  for (const WindowAxis& axis : pool.window(shape)) {
    for (int64_t at = 1; at < axis.output; ++at) {
      if (pool.counted_taps(axis, at) != pool.counted_taps(axis, 0)) {
        return std::nullopt;
      }
    }
    scale /= static_cast<double>(pool.counted_taps(axis, 0));
  }
  const auto channels = static_cast<size_t>(shape[1]);
  return Layer{.op = step.op,
               .levels = {input.term},
               .input_zero = input.zeros[0],
               .scales = std::vector(channels, scale),
               .biases = std::vector(channels, 0.0)};
}

}  // namespace plumb::integer
