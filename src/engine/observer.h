#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace plumb {

class ThreadPool;

/// One result of a node, as the engine holds it. It is valid only during the call.
struct Observed {
  /// The elements, dense, with the axes in the engine's order. Narrow floats are carried in
  /// float32. What an observer writes here is what later nodes read, unless the result was already
  /// known when the run was planned.
  Tensor stored;

  /// Axis i of `stored` is axis `order[i]` of the value.
  std::vector<int64_t> order;

  /// The shape that the graph gives the value.
  Shape shape() const;

  /// A copy of the elements with the axes in another order.
  Tensor reordered(const std::vector<int64_t>& wanted) const;
};

/// The one hook into a run. An observed run fuses nothing, so that every node has a result. But for
/// Winograd's method, it gives the same bits as one that is not observed. Only the nodes inside an
/// integer group have no result and no call; see integer/grouping.h.
class Observer {
 public:
  virtual ~Observer() = default;

  /// Called once for each run, and not for bodies. The pool is the run's own, and is idle whenever
  /// the observer is called, so the observer may share out its work on it.
  virtual void before_run(const Graph& /*graph*/, const Tensors& /*inputs*/, ThreadPool& /*pool*/) {
  }

  /// Called after each node, in running order. For a node in a body, `graph` is that body, and
  /// there is a call each time the body runs.
  virtual void after_node(const Graph& graph, const Node& node, std::span<Observed> results) = 0;
};

}  // namespace plumb
