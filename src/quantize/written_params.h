#pragma once

// Reading back the quantization parameters that QuantizeLinear and DequantizeLinear nodes give a
// graph's tensors.

#include <optional>

#include "graph/graph.h"
#include "quantize/quant_params.h"

namespace plumb {

/// What the readers of a value get: its copy after a QuantizeLinear and a DequantizeLinear, or else
/// the value itself.
ValueId after_rounding(const Graph& graph, ValueId id);

/// The quantization parameters of a DequantizeLinear's result, if all its elements share one.
std::optional<QuantParams> written_params(const Graph& graph, ValueId id);

}  // namespace plumb
