#pragma once

#include "graph/graph.h"

namespace plumb {

class ThreadPool;

/// Runs single operators on the tuned kernels, within the limits of the graph that they come from.
class OpRunner {
 public:
  /// The pool must outlive the runner and its copies.
  OpRunner(const Graph& graph, ThreadPool& pool) : limits_(graph.limits()), pool_(pool) {}

  Tensors run(const OpPtr& op, const Tensors& inputs) const;

 private:
  Limits limits_;
  ThreadPool& pool_;
};

}  // namespace plumb
