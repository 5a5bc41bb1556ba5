#pragma once

#include <span>

#include "engine/plan.h"
#include "ops/trace.h"

namespace plumb {

/// Checks a plan against its graph's limits while it is being made, before anything is allocated.
class MemoryBudget {
 public:
  /// `live` are the tensors that the run holds already.
  MemoryBudget(const Graph& graph, const Tensors& live);

  /// Checks the size of each result of the steps that are new since the last call.
  void admit_new_steps(const Trace& trace);

  /// Counts a step that is about to be folded into a constant.
  void admit_folding(const Trace& trace, const Trace::Step& step);

  /// Fails, naming the node that has the largest buffer, unless everything fits together.
  void admit(const Trace& trace, const Plan& plan) const;

 private:
  const Graph& graph_;
  int64_t held_bytes_ = 0;
  size_t admitted_steps_ = 0;
};

}  // namespace plumb
