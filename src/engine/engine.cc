#include "engine/engine.h"

#include <unordered_map>

#include "engine/executor.h"
#include "engine/profiler.h"
#include "engine/weight_cache.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

void check_inputs(const Graph& graph, const Tensors& inputs) {
  if (inputs.size() != graph.inputs().size()) {
    fail(ErrorKind::Usage, "the model takes {}, but was given {}",
         counted(std::ssize(graph.inputs()), "input"), inputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& value = graph.value(graph.inputs()[i]);
    if (inputs[i].dtype() != value.dtype) {
      fail(ErrorKind::Usage, "input '{}' takes {}, but was given {}", value.name,
           name_of(value.dtype), inputs[i] ? name_of(inputs[i].dtype()) : "nothing");
    }
    if (value.declared && !fits(*value.declared, inputs[i].shape())) {
      fail(ErrorKind::Usage, "input '{}' takes shape {}, but was given {}", value.name,
           to_string(*value.declared), to_string(inputs[i].shape()));
    }
  }
}

/// A plan reads its inputs as the types that it was made for.
void check_body_inputs(const Graph& body, const Tensors& inputs) {
  const auto has_type = [&](ValueId id, const Tensor& input) {
    return input.dtype() == body.value(id).dtype;
  };
  if (!std::equal(body.inputs().begin(), body.inputs().end(), inputs.begin(), inputs.end(),
                  has_type)) {
    fail(ErrorKind::Malformed, "its body takes other inputs than the node gives it");
  }
}

}  // namespace

Engine::Engine(Graph graph, EngineOptions options)
    : graph_(std::make_shared<const Graph>(std::move(graph))), options_(std::move(options)) {
  require_supported(*graph_);
  if (!options_.weights) {
    options_.weights = make_weight_cache();
  }
  options_.weights->drop_dead();
}

/// An executor for the graph, and one for each body that has run.
class Context::State final : public BodyRunner {
 public:
  State(const Engine& engine, ThreadPool& pool)
      : graph_(engine.graph()),
        session_{engine.options(), pool, *this},
        executor_(graph_, session_) {}

  const Tensors& run_graph(const Tensors& inputs, Observer* observer, Profiler* profiler,
                           Inputs rooms = std::span<const Tensor>()) {
    check_inputs(graph_, inputs);
    session_.observer = observer;
    session_.profiler = profiler;
    return executor_.run(inputs, rooms);
  }

  Tensors run(const Graph& body, const Tensors& inputs) override {
    check_body_inputs(body, inputs);
    return bodies_.try_emplace(&body, body, session_).first->second.run(inputs);
  }

 private:
  const Graph& graph_;
  Session session_;
  Executor executor_;
  std::unordered_map<const Graph*, Executor> bodies_;
};

Context::Context(const Engine& engine, ThreadPool& pool)
    : state_(std::make_unique<State>(engine, pool)) {}

Context::~Context() = default;

const Tensors& Context::run(const Tensors& inputs, Observer* observer) {
  return state_->run_graph(inputs, observer, nullptr);
}

const Tensors& Context::run_into(const Tensors& inputs, const Tensors& rooms) {
  return state_->run_graph(inputs, nullptr, nullptr, rooms);
}

std::vector<StepProfile> Context::profile(const Tensors& inputs) {
  run(inputs);  // so that planning is not timed
  Profiler profiler;
  state_->run_graph(inputs, nullptr, &profiler);
  return std::move(profiler).steps();
}

}  // namespace plumb
