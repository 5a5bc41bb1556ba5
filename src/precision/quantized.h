#pragma once

// Models that arrive with their weights or tensors already rounded to integers or 8-bit floats.

#include <optional>
#include <string>

#include "precision/plan.h"

namespace plumb {

/// Whether the operator reads quantized values that stand for real numbers.
bool reads_quantized(const Op& op);

bool is_quantized(const Graph& graph);

/// Whether the request leaves a quantized model as it is stored. Asking for float32 does, since
/// that cannot bring the weights back.
bool stays_quantized(const Graph& graph, const PrecisionRequest& request);

/// The bits of a MatMulNBits node's weights. Nothing for another node.
std::optional<int> packed_weight_bits(const Node& node);

/// The format of the graph's narrowest quantized values. Nothing for a float model.
std::optional<NumberFormat> quantized_format_of(const Graph& graph);

/// The graph with a barrier, Max(x, x), between each DequantizeLinear and a layer with float
/// weights. ONNX Runtime would otherwise quantize those weights by itself, with one scale for all.
Graph with_float_layers_kept(const Graph& graph);

/// The narrowest format in which a typed graph computes.
inline NumberFormat narrowest_format(const Graph& graph) {
  return quantized_format_of(graph).value_or(coarsest_type(graph));
}

}  // namespace plumb
