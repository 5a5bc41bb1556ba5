#pragma once

#include "graph/graph.h"

namespace plumb {

/// The same computation, written so that every release of TensorRT reads it as it is meant:
/// - A float32 node that would become several layers is spelled out, so that each can be pinned.
/// - A float16 Clip becomes Max and Min, since 8.4 and earlier read its bounds as float32.
/// - Int8 weights are stored as floats before a QuantizeLinear, since early releases of 8 refuse
///   an int8 constant. They are quantized to the very same integers.
Graph in_tensorrt_form(const Graph& typed);

}  // namespace plumb
