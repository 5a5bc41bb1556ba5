#pragma once

// The inputs and outputs of a quantized model may be levels, which stand for reals.

#include <optional>

#include "graph/graph.h"
#include "ops/quantized/quant_params.h"

namespace plumb {

/// The scale and zero point of an input that only DequantizeLinear reads, or of an output that
/// QuantizeLinear writes. Nothing for any other value, or where they vary along an axis.
std::optional<QuantParams> binding_params(const Graph& graph, ValueId id);

/// The graph with each quantized output dequantized, under its own name. Values keep their ids.
Graph with_real_outputs(Graph graph);

Tensor to_levels(const Tensor& reals, const QuantParams& params);
Tensor to_reals(const Tensor& levels, const QuantParams& params);

}  // namespace plumb
