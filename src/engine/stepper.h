#pragma once

#include <memory>

#include "engine/engine.h"

namespace plumb {

class Executor;
class RunState;

/// Observed runs that go only as far as they are told. Several can then keep pace with each other,
/// and a tensor of one can be compared with its twin while both are still in the cache.
class Stepper {
 public:
  /// All three must outlive the stepper.
  Stepper(const Engine& engine, ThreadPool& pool, Observer& observer);
  Stepper(const Stepper&) = delete;
  Stepper& operator=(const Stepper&) = delete;
  ~Stepper();

  /// Gives up any run that is under way.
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
