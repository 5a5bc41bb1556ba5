#include "candidates/engine_candidate.h"

namespace plumb {

std::optional<RuntimeFailure> GraphCandidate::prepare(const std::vector<ValueId>& values) {
  values_ = values;
  std::vector<ValueId> present = values;
  std::erase(present, kNone);
  graph_.set_outputs(std::move(present));
  build(std::move(graph_));
  return std::nullopt;
}

Tensors GraphCandidate::run(size_t id, const Sample& sample) {
  const Tensors present = outputs(id, sample);
  auto next = present.begin();
  Tensors tensors;
  for (const ValueId value : values_) {
    tensors.push_back(value == kNone ? Tensor() : *next++);
  }
  return tensors;
}

void EngineCandidate::build(Graph graph) {
  const Engine& engine = engine_.emplace(
      options_.as_shipped ? workspace_.build_as_shipped(std::move(graph))
                          : workspace_.build_with(std::move(graph), options_.engine));
  context_ = std::make_unique<Context>(engine, workspace_.pool());
}

std::unique_ptr<Candidate> EngineCandidate::twin(Observer* observer) const {
  if (options_.observer != nullptr || !engine_->options().backend->is_cpu()) {
    return nullptr;
  }
  auto twin = std::make_unique<EngineCandidate>(Graph(), workspace_, Options{.observer = observer});
  twin->take_values_of(*this);
  twin->context_ = std::make_unique<Context>(twin->engine_.emplace(*engine_), workspace_.pool());
  return twin;
}

Tensors EngineCandidate::outputs(size_t /*id*/, const Sample& sample) {
  inputs_ = workspace_.feed(engine_->graph(), sample);
  return context_->run(inputs_, options_.observer);
}

}  // namespace plumb
