#pragma once

#include <vector>

#include "engine/engine.h"
#include "engine/plan.h"

namespace plumb {

/// The values computed so far in a run, by id. It holds only those that cross between segments.
struct RunValues {
  Tensors tensors;

  /// Set for a value that depends only on shapes. It is likely to be the same in the next run, so
  /// the next segment may constant-fold what it computes from it.
  std::vector<bool> is_settled;
};

/// Tensors up to this size are folded and compared freely, as shapes and indices are.
inline constexpr int64_t kSmallTensor = 256;

/// Plans the segment of `graph` that starts at node `start`, which is not a DynamicOp. It ends
/// before the next DynamicOp, or before the first node whose shape depends on data that it
/// computes.
Plan plan_segment(const Graph& graph, NodeId start, const RunValues& values, bool is_observed,
                  const EngineOptions& options, Stream& stream, ThreadPool& pool);

}  // namespace plumb
