#include "engine/run_state.h"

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

RunState::RunState(const Engine& engine, ThreadPool& pool)
    : BodyRunner(engine.graph().limits()),
      graph_(engine.graph()),
      stream_(engine.options().backend->open_stream()),
      session_{engine.options(), *stream_, pool, *this},
      executor_(graph_, session_) {}

Executor& RunState::start(const Tensors& inputs, Observer* observer, Profiler* profiler,
                          Inputs output_buffers) {
  check_inputs(graph_, inputs);
  session_.observer = observer;
  session_.profiler = profiler;
  if (observer != nullptr) {
    observer->before_run(graph_, inputs, session_.pool);
  }
  executor_.start(inputs, output_buffers);
  return executor_;
}

Tensors RunState::run(const Graph& body, const Tensors& inputs) {
  check_body_inputs(body, inputs);
  Executor& executor = bodies_.try_emplace(&body, body, session_).first->second;
  executor.start(inputs);
  return executor.finish();
}

}  // namespace plumb
