#include "engine/engine.h"

#include "engine/profiler.h"
#include "engine/run_state.h"
#include "engine/weight_cache.h"
#include "engine/winograd_policy.h"

namespace plumb {

Engine::Engine(Graph graph, EngineOptions options)
    : graph_(std::make_shared<const Graph>(std::move(graph))), options_(std::move(options)) {
  require_supported(*graph_);
  options_.winograd = options_.winograd && allows_winograd(*graph_);
  if (!options_.weights) {
    options_.weights = make_weight_cache();
  }
  options_.weights->drop_dead();
}

class Context::State final : public RunState {
 public:
  using RunState::RunState;
};

Context::Context(const Engine& engine, ThreadPool& pool)
    : state_(std::make_unique<State>(engine, pool)) {}

Context::~Context() = default;

const Tensors& Context::run(const Tensors& inputs, Observer* observer) {
  return state_->start(inputs, observer).finish();
}

const Tensors& Context::run_into(const Tensors& inputs, const Tensors& output_buffers) {
  return state_->start(inputs, nullptr, nullptr, output_buffers).finish();
}

std::vector<StepProfile> Context::profile(const Tensors& inputs) {
  run(inputs);  // so that planning is not timed
  Profiler profiler;
  state_->start(inputs, nullptr, &profiler).finish();
  return std::move(profiler).steps();
}

}  // namespace plumb
