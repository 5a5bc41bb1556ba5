#include "candidates/runtime_candidate.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include "graph/rewrite.h"

namespace plumb {

Tensors pick_recorded(const Graph& graph, const std::vector<ValueId>& tensors,
                      const Recording& recording) {
  Tensors picked;
  for (const ValueId id : tensors) {
    picked.push_back(id == kNone
                         ? Tensor()
                         : recording.at(graph.value(id).name).converted(graph.value(id).dtype));
  }
  return picked;
}

std::optional<RuntimeFailure> RecordedCandidate::prepare(const std::vector<ValueId>& values) {
  values_ = values;
  return std::nullopt;
}

Tensors RecordedCandidate::run(size_t id, const Sample& /*sample*/) {
  return pick_recorded(graph_, values_, recorder_(id));
}

RuntimeCandidate::RuntimeCandidate(const ExportedModel& model, RuntimeSession& session,
                                   Workspace& workspace)
    : RecordedCandidate(model.graph, [&session](size_t id) { return session.outputs(id); }),
      source_(model.source.get()),
      session_(session),
      workspace_(workspace) {}

std::optional<RuntimeFailure> RuntimeCandidate::prepare(const std::vector<ValueId>& values) {
  RecordedCandidate::prepare(values);
  const Graph probed = with_more_outputs(graph(), values);
  const Samples& samples = workspace_.samples();
  workspace_.report(fmt::format("Building with {}", session_.name()), session_.builds() + 1, 0);
  return session_.run(probed, source_, samples.size(),
                      [&](size_t id) { return workspace_.feed(probed, samples.load(id)); });
}

}  // namespace plumb
