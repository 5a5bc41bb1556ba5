#pragma once

#include "graph/graph.h"

namespace plumb {

class ThreadPool;
class WeightCache;

/// Runs single operators on the tuned kernels, within the limits of the graph that they come from.
class OpRunner {
 public:
  /// The pool must outlive the runner and its copies. With `weights`, those are packed only once.
  OpRunner(const Graph& graph, ThreadPool& pool, std::shared_ptr<WeightCache> weights = nullptr)
      : limits_(graph.limits()), pool_(pool), weights_(std::move(weights)) {}

  Tensors run(const OpPtr& op, const Tensors& inputs) const;

 private:
  Limits limits_;
  ThreadPool& pool_;
  std::shared_ptr<WeightCache> weights_;
};

}  // namespace plumb
