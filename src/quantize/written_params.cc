#include "quantize/written_params.h"

#include <cmath>
#include "graph/match.h"
#include "ops/quantized/quantize.h"

namespace plumb {
namespace {

/// Lowering puts a Clip before a QuantizeLinear that uses fewer bits than its type has.
bool is_narrowing_clip(const Node& node) {
  return node.op->is("Clip") && node.sources.empty() && node.inputs.size() == 3;
}

std::optional<double> scalar_of(const Tensor& constant) {
  return constant && constant.size() == 1 ? std::optional(constant.to_double()) : std::nullopt;
}

/// Narrows the integers in use to those that `clip` lets through, if there is one.
void narrow_to_clip(const NodeMatch& clip, QuantParams& params) {
  const auto bound = [&](size_t position, int otherwise) {
    const std::optional<double> real = scalar_of(clip.constant(position));
    return real ? static_cast<int>(std::lround(*real / params.scale)) + params.zero_point
                : otherwise;
  };
  params.least = bound(1, params.least);
  params.most = bound(2, params.most);
}

}  // namespace

ValueId after_rounding(const Graph& graph, ValueId id) {
  for (const NodeId reader : graph.consumers(id)) {
    const Node& node = graph.node(reader);
    if (node.inputs[0] != id) {
      continue;
    }
    if (is_dequantize(*node.op)) {
      return node.outputs[0];
    }
    if (is_quantize(*node.op) || is_narrowing_clip(node)) {
      const ValueId rounded = after_rounding(graph, node.outputs[0]);
      return rounded == node.outputs[0] ? id : rounded;
    }
  }
  return id;
}

std::optional<QuantParams> written_params(const Graph& graph, ValueId id) {
  const NodeMatch dequantize = NodeMatch::producer(graph, id).has(&Traits::dequantizes);
  if (!dequantize) {
    return std::nullopt;
  }
  const DType type = graph.value(dequantize.input(0)).dtype;
  const std::optional<double> scale = scalar_of(dequantize.constant(1));
  if (!scale || !(*scale > 0) || !is_level_type(type)) {
    return std::nullopt;
  }
  auto params = QuantParams::of(type, static_cast<float>(*scale),
                                static_cast<int>(scalar_of(dequantize.constant(2)).value_or(0)));
  const NodeMatch quantize = dequantize.input_producer(0).has(&Traits::quantizes);
  narrow_to_clip(quantize.input_producer(0).where(is_narrowing_clip), params);
  return params;
}

}  // namespace plumb
