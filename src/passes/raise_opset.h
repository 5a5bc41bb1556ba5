#pragma once

#include "graph/graph.h"

namespace plumb {

/// The same computation, spelled for a later version of ONNX's default domain. Fails, naming the
/// node, if one has no spelling there, and if `opset` is earlier than the graph's. A node whose
/// narrow type ONNX does not allow there is put between casts, which changes no result. From opset
/// 19, DCNv2 plugins become DeformConv.
Graph raise_opset(const Graph& graph, int opset);

/// The earliest opset, from the graph's own, in which ONNX allows every node's element types, and
/// has DeformConv if a DCNv2 plugin needs it.
int required_opset(const Graph& graph);

}  // namespace plumb
