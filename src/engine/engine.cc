#include "engine/engine.h"

#include <unordered_set>

#include "engine/profiler.h"
#include "engine/run_state.h"
#include "engine/weight_cache.h"
#include "engine/winograd_policy.h"

namespace plumb {
namespace {

/// From here on, a second copy of the weights costs more in memory than it gains in time.
constexpr int64_t kMostPackedWeights = 120'000'000;

int64_t count_weights(const Graph& graph) {
  std::unordered_set<const void*> seen;
  int64_t count = 0;
  for_each_node(graph, [&](const Graph& owner, const Node& node) {
    for (const ValueId id : node.inputs) {
      const Tensor& constant = owner.constant(id);
      count += constant.rank() == 2 && seen.insert(constant.address()).second ? constant.size() : 0;
    }
  });
  return count;
}

}  // namespace

Engine::Engine(Graph graph, EngineOptions options)
    : graph_(std::make_shared<const Graph>(std::move(graph))), options_(std::move(options)) {
  require_supported(*graph_);
  options_.winograd = options_.winograd && allows_winograd(*graph_);
  options_.packs_weights = options_.packs_weights && count_weights(*graph_) <= kMostPackedWeights;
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
