#pragma once

#include <memory>

#include "engine/engine.h"

namespace plumb {

class Executor;
class RunState;

/// An observed run that can be paused between nodes. Several can advance in lockstep, so that
/// matching tensors are compared while both are still in the CPU's cache.
class Stepper {
 public:
  /// All three must outlive the stepper.
  Stepper(const Engine& engine, ThreadPool& pool, Observer& observer);
  Stepper(const Stepper&) = delete;
  Stepper& operator=(const Stepper&) = delete;
  ~Stepper();

  /// Abandons any run that is under way.
  void start(const Tensors& inputs);

  /// Runs those nodes before `end` that have not yet run.
  void run_until(NodeId end);

  /// Runs the rest. The outputs are valid until the next start.
  const Tensors& finish();

 private:
  Observer& observer_;
  std::unique_ptr<RunState> state_;
  Executor* running_ = nullptr;
};

}  // namespace plumb
