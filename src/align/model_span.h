#pragma once

#include <functional>
#include <vector>

#include "graph/graph.h"

namespace plumb {

/// The nodes of the model that lead from paired tensors to the next. Each was computed from the
/// reference's values, so its counterpart's `db` is the error of these nodes alone.
struct ModelSpan {
  ValueId end = kNone;
  std::vector<NodeId> nodes;  ///< Those that handle data, in running order.
  ValueIds inputs;
  size_t layer_count = 0;
  bool rounds = false;  ///< It quantizes, or has quantized weights.
};

/// A span that rounds to integers is taken to compute what the reference does from this ratio on.
inline constexpr double kSoundIntegerDb = 15;

/// Whether the node is a layer, of floats or of integers.
bool has_weights(const Node& node);

/// Walks back from `end` to the values for which `stops`.
ModelSpan span_until(const Graph& graph, const std::vector<bool>& is_data, ValueId end,
                     const std::function<bool(ValueId)>& stops);

}  // namespace plumb
