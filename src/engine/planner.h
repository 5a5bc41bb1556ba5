#pragma once

// The first run with given shapes makes a plan, in these stages:
//
// 1. Trace: shapes are checked, arithmetic on them is folded, composite operators are spelled out,
//    and Q/DQ groups become integer operators (integer/grouping.h).
// 2. Fuse: a pointwise step joins the group that holds all its readers (fusion.h).
// 3. Narrow: a group of whose result one row is read computes only that row (wanted_rows.h).
// 4. Join: the backend merges groups into chains (cpu/chaining.h) and attention (attention.h).
// 5. Lower: each group becomes a view, a kernel or shader, or the operator's plain evaluation.
// 6. Place: buffers whose lifetimes do not meet share memory in one arena (arena.h).
//
// A graph is planned in segments, since some shapes are known only during a run. A segment's plans
// are keyed by the shapes that it reads and by any values that decide shapes. Bodies are planned in
// the same way. An observed run has plans of its own, in which each node writes a dense buffer that
// nothing else shares.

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
