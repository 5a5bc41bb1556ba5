#pragma once

#include "graph/graph.h"

namespace plumb {

/// The graph with ONNX Runtime's MatMulNBits and GatherBlockQuantized in place of the products and
/// lookups that read blocks of symmetric weights through a DequantizeLinear. Those that read one
/// matrix share its packed form. With `rounds_inputs`, the products may round their rows to int8.
Graph with_packed_weights(const Graph& graph, bool rounds_inputs);

}  // namespace plumb
