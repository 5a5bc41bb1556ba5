#pragma once

// Models that bring their own scales, which TIDL takes in place of calibrating.

#include <optional>

#include "graph/model.h"

namespace plumb::tidl {

/// The bits of the widest activation that a graph dequantizes. Nothing if it has none, even if its
/// weights are quantized.
std::optional<int> stored_feature_bits(const Graph& graph);

bool is_from_tflite(const Model& model);

}  // namespace plumb::tidl
