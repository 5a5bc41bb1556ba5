#pragma once

#include "quantize/plan.h"

namespace plumb {

/// Writes a plan into its graph as standard QuantizeLinear and DequantizeLinear nodes. Biases stay
/// float, even where their values are rounded, and the graph's inputs and outputs keep their types.
/// For 16 bits, an export has to raise the opset.
Graph lower(const IntegerPlan& plan);

}  // namespace plumb
