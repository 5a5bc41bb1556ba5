#pragma once

#include "graph/graph.h"

namespace plumb {

/// Returned by `opset_for_types` where ONNX allows the types in no version.
inline constexpr int kNoOpset = 1000;

/// The earliest opset whose schema of this node's operator allows its element types, or 0 if they
/// ask nothing beyond the operator itself. It knows the types that plumb gives to nodes: narrow
/// floats and quantized ones.
int opset_for_types(const Graph& graph, const Node& node);

/// The earliest opset in which the node's quantized types and block scales can be written at all,
/// even with casts around it. It is 0 for 8-bit integers.
int opset_for_quantization(const Graph& graph, const Node& node);

/// The opset that added an operator to the default domain, or 0 if it was there by opset 7.
int first_opset_of(std::string_view type);

}  // namespace plumb
