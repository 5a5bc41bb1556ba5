#include "engine/engine.h"

#include <chrono>
#include <numeric>

#include "ops/evaluate.h"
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

}  // namespace

class WeightCache {};

std::shared_ptr<WeightCache> make_weight_cache() {
  return std::make_shared<WeightCache>();
}

Engine::Engine(Graph graph, EngineOptions options)
    : graph_(std::make_shared<const Graph>(std::move(graph))), options_(std::move(options)) {
  require_supported(*graph_);
}

class Context::State final : public BodyRunner {
 public:
  explicit State(const Engine& owner) : engine(owner) {}

  Tensors run(const Graph& graph, const Tensors& inputs) override {
    Tensors values;
    for (const Value& value : graph.values()) {
      values.push_back(value.constant);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      values[graph.inputs().at(i)] = inputs[i];
    }
    const auto gather = [&](const std::vector<ValueId>& ids) {
      Tensors tensors;
      for (const ValueId id : ids) {
        tensors.push_back(id == kNone ? Tensor() : values[id]);
      }
      return tensors;
    };
    for (const Node& node : graph.nodes()) {
      const auto start = std::chrono::steady_clock::now();
      Tensors results =
          within(describe(node), [&] { return evaluate(node.op, gather(node.inputs), *this); });
      const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
      steps.push_back({node.sources, "plain " + node.op->type(), 0, time.count()});
      if (observer != nullptr) {
        observe(graph, node, results);
      }
      for (size_t i = 0; i < results.size(); ++i) {
        values[node.outputs[i]] = std::move(results[i]);
      }
    }
    return gather(graph.outputs());
  }

  const Engine& engine;
  Observer* observer = nullptr;
  Tensors outputs;
  std::vector<StepProfile> steps;

 private:
  void observe(const Graph& graph, const Node& node, Tensors& results) const {
    std::vector<Observed> seen;
    for (const Tensor& result : results) {
      std::vector<int64_t> order(result.rank());
      std::iota(order.begin(), order.end(), 0);
      seen.push_back({result.converted(carrier_of(result.dtype())).clone(), order});
    }
    observer->after_node(graph, node, seen);
    for (size_t i = 0; i < results.size(); ++i) {
      results[i] = seen[i].stored.converted(results[i].dtype());
    }
  }
};

Context::Context(const Engine& engine, ThreadPool& /*pool*/)
    : state_(std::make_unique<State>(engine)) {}

Context::~Context() = default;

const Tensors& Context::run(const Tensors& inputs, Observer* observer) {
  check_inputs(state_->engine.graph(), inputs);
  state_->observer = observer;
  state_->steps.clear();
  state_->outputs = state_->run(state_->engine.graph(), inputs);
  return state_->outputs;
}

std::vector<StepProfile> Context::profile(const Tensors& inputs) {
  run(inputs);
  return state_->steps;
}

}  // namespace plumb
