#include "candidates/runtime_candidate.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "graph/data_flow.h"
#include "graph/rewrite.h"

namespace plumb {
namespace {

/// The computed values and inputs from which `ids` follow, as far back as the first that `fits`.
ValueIds nearest_before(const Graph& graph, ValueIds ids,
                        const std::function<bool(ValueId)>& fits) {
  const std::vector<bool> is_data = depends_on_data(graph);
  std::set<ValueId> seen;
  ValueIds found;
  while (!ids.empty()) {
    const ValueId id = ids.back();
    ids.pop_back();
    if (id == kNone || graph.constant(id) || !seen.insert(id).second) {
      continue;
    }
    if (graph.producer(id) == kNone || (is_data[id] && fits(id))) {
      found.push_back(id);
    } else {
      const ValueIds& inputs = graph.node(graph.producer(id)).inputs;
      ids.insert(ids.end(), inputs.begin(), inputs.end());
    }
  }
  return found;
}

}  // namespace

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
    : RecordedCandidate(model.graph, [this](size_t id) { return recording_of(id); }),
      source_(model.source.get()),
      session_(session),
      workspace_(workspace) {}

std::optional<RuntimeFailure> RuntimeCandidate::prepare(const std::vector<ValueId>& values) {
  RecordedCandidate::prepare(values);
  const auto is_in_file = [&](ValueId id) {
    return id == kNone || source_ == nullptr || source_->has(graph().value(id));
  };
  ValueIds asked;
  ValueIds lacking;
  std::partition_copy(values.begin(), values.end(), std::back_inserter(asked),
                      std::back_inserter(lacking), is_in_file);
  if (!lacking.empty()) {
    const ValueIds before = nearest_before(graph(), lacking, is_in_file);
    asked.insert(asked.end(), before.begin(), before.end());
    inside_.emplace(workspace_.build(extract(graph(), before, lacking)));
  }
  const Graph probed = with_more_outputs(graph(), asked);
  const Samples& samples = workspace_.samples();
  workspace_.report(fmt::format("Building with {}", session_.name()), session_.builds() + 1, 0);
  return session_.run(probed, source_, samples.size(),
                      [&](size_t id) { return workspace_.feed(probed, samples.load(id)); });
}

Recording RuntimeCandidate::recording_of(size_t sample) {
  Recording recording = session_.outputs(sample);
  if (inside_) {
    const Graph& part = inside_->graph();
    Context context(*inside_, workspace_.pool());
    const Tensors inputs = pick_recorded(part, part.inputs(), recording);
    const Tensors& results = context.run(inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      recording[part.value(part.outputs()[i]).name] = results[i].clone();
    }
  }
  return recording;
}

}  // namespace plumb
