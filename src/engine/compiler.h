#pragma once

// What the planner asks of a backend.

#include <memory>
#include <vector>

#include "engine/lowering.h"

namespace plumb {

/// Turns the groups of one trace into the steps of one plan.
class Compiler {
 public:
  virtual ~Compiler() = default;

  virtual PlanBuilder& builder() = 0;

  /// Merges groups that the device runs best as one. `is_kept` is by term, as in GroupingRules.
  virtual std::vector<Group> join(Lowering& lowering, std::vector<Group> groups,
                                  const std::vector<bool>& is_kept) = 0;

  /// Emits a group for the device or, if that cannot run it, for the CPU.
  virtual void lower(Lowering& lowering, const Group& group) = 0;
  virtual void lower_on_cpu(Lowering& lowering, const Group& group) = 0;

  /// From here on, the views of these terms lie in the host's memory.
  virtual void bring_to_host(Lowering& lowering, const Terms& terms) = 0;

  virtual void finish(Plan& plan) = 0;
};

/// What the plans of one context share on a device, such as its arena. They run one at a time.
class Stream {
 public:
  virtual ~Stream() = default;

  /// The stream must outlive the plan that the compiler makes.
  virtual std::unique_ptr<Compiler> compiler(const EngineOptions& options, ThreadPool& pool) = 0;
};

}  // namespace plumb
