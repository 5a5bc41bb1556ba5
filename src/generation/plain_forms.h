#pragma once

// Rewrites that bring the exporters' spellings of a decoder to one. Values keep their ids.

#include "graph/decoder_bindings.h"

namespace plumb {

/// A merged model with one branch in place of each If that its flag decides.
Graph with_branch(const Graph& graph, const DecoderBindings& decoder, bool uses_cache);

/// The graph with each GroupQueryAttention as ONNX's own operators. It is the same only for
/// sequences without padding, on a cache that holds nothing but their tokens.
Graph with_attention_spelled_out(const Graph& graph);

}  // namespace plumb
