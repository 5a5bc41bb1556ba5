#pragma once

#include <memory>
#include <vector>

#include "engine/planner.h"
#include "engine/recent_plans.h"

namespace plumb {

class Profiler;

/// What the executors of a graph and of its bodies share during a run.
struct Session {
  const EngineOptions& options;
  Stream& stream;
  ThreadPool& pool;
  BodyRunner& bodies;
  Observer* observer = nullptr;
  Profiler* profiler = nullptr;
};

/// Runs one graph, segment by segment, with its DynamicOps between them.
class Executor {
 public:
  Executor(const Graph& graph, const Session& session);

  /// For `output_buffers`, see Context::run_into.
  void start(const Tensors& inputs, Inputs output_buffers = std::span<const Tensor>());

  /// Runs those nodes before `end` that have not yet run. Only an observed run stops exactly there.
  void run_until(NodeId end);

  /// Runs the rest. An output's memory is used again by a later run only if no copy of the tensor
  /// is left.
  const Tensors& finish();

 private:
  const Tensor& value(ValueId id) const;
  void release(ValueId id, NodeId next);
  void run_dynamic(NodeId id);

  Tensor place(size_t output, const Shape& shape) const;
  Tensor place_for(const PlanOutput& output) const;
  void fill_output_buffers();

  bool fits(const Plan& plan) const;
  std::shared_ptr<Plan> plan_from(NodeId start);
  void bind(Plan& plan);
  void run_steps(Plan& plan, size_t end);
  void run_segment(NodeId end);

  const Graph& graph_;
  const Session& session_;
  std::vector<RecentPlans> plans_;  // by first node
  RunValues values_;
  Tensors outputs_;
  Inputs output_buffers_ = std::span<const Tensor>();  // of the present run

  NodeId next_node_ = 0;
  std::shared_ptr<Plan> running_;  // null between segments
  size_t next_step_ = 0;

  Cached<std::byte> arena_;  // shared by all the plans
  std::shared_ptr<std::byte> running_arena_;
  size_t arena_bytes_ = 0;
  std::vector<std::byte*> addresses_;                // of the running plan's buffers
  std::vector<std::byte*> operands_;                 // of the running step
  std::vector<std::shared_ptr<const void>> pinned_;  // its derived constants
};

}  // namespace plumb
