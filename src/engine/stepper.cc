#include "engine/stepper.h"

#include "engine/run_state.h"

namespace plumb {

Stepper::Stepper(const Engine& engine, ThreadPool& pool, Observer& observer)
    : observer_(observer), state_(std::make_unique<RunState>(engine, pool)) {}

Stepper::~Stepper() = default;

void Stepper::start(const Tensors& inputs) {
  running_ = &state_->start(inputs, &observer_);
}

void Stepper::run_until(NodeId end) {
  running_->run_until(end);
}

const Tensors& Stepper::finish() {
  return running_->finish();
}

}  // namespace plumb
