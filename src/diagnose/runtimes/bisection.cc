#include "diagnose/runtimes/bisection.h"

#include <algorithm>

#include "candidates/counterparts.h"
#include "graph/rewrite.h"
#include "support/error.h"

namespace plumb {
namespace {

DeclaredShape fixed_shape(const Shape& shape) {
  DeclaredShape declared;
  for (const int64_t size : shape) {
    declared.push_back({size});
  }
  return declared;
}

}  // namespace

double Trial::worst_db() const {
  double worst = kExactDb;
  for (const LocalError& error : errors) {
    worst = std::min(worst, error.db);
  }
  return worst;
}

Trial try_graph(Graph graph, const OnnxSource* source, Tensors inputs, RuntimeSession& session,
                Workspace& workspace) {
  workspace.report(fmt::format("Building with {}", session.name()), session.builds() + 1, 0);
  Trial trial{std::make_shared<Replayer>(std::move(graph), workspace), std::move(inputs)};
  trial.failure = session.run(trial.graph(), source, 1, [&](size_t) { return trial.inputs; });
  if (!trial.failure) {
    trial.outputs = session.outputs(0);
    trial.errors = trial.replayer->replay(trial.inputs, trial.outputs);
    for (const LocalError& error : trial.errors) {
      trial.outputs[trial.graph().value(error.tensor).name] = error.recorded;  // No longer flat.
    }
  }
  return trial;
}

bool Symptom::shows_in(const Trial& trial) const {
  if (trial.failure) {
    return trial.failure->what == failure;
  }
  return failure.empty() && trial.worst_db() < under_db;
}

SampleScore SampleScore::of(const Verdict& verdict, size_t sample) {
  SampleScore score;
  for (const Measurement& measurement : verdict.measurements) {
    const bool is_output = measurement.probe.tensor == measurement.probe.output;
    for (const Metric& metric : measurement.metrics) {
      if (metric.sample == sample) {
        score.db = std::min(score.db, metric.sqnr_db.value_or(kExactDb));
        score.agreement = std::min(score.agreement, is_output ? metric.agreement.value_or(1) : 1);
      }
    }
  }
  return score;
}

Bisection::Bisection(const ExportedModel& model, RuntimeSession& session, Comparator& comparator,
                     size_t sample)
    : whole_(Rewrite(model.graph).finish(), comparator.workspace()),
      source_(model.source),
      steps_(whole_.graph()),
      session_(session),
      comparator_(comparator),
      sample_id_(sample),
      sample_(comparator.workspace().samples().load(sample)) {
  sample_.inputs = workspace().feed(graph(), sample_);
  std::vector<ValueId> wanted = steps_.results_of(steps_.all());
  wanted.insert(wanted.end(), graph().inputs().begin(), graph().inputs().end());
  std::optional<Recording> values = whole_.run(sample_.inputs, value_names(graph(), wanted));
  if (!values) {
    fail(ErrorKind::Unsupported, "plumb cannot run the model node by node on {}", sample_.origin);
  }
  values_ = std::move(*values);
}

Graph Bisection::cut(const Piece& piece, const std::vector<ValueId>& outputs) const {
  const Graph part = piece == steps_.all() ? with_more_outputs(graph(), outputs)
                                           : extract(graph(), steps_.inputs_of(piece), outputs);
  Rewrite rewrite(part);
  for (const ValueId id : outputs) {
    // The sizes may depend on data, so only the rank is declared.
    if (!part.value(id).declared) {
      rewrite.set_declared(id, DeclaredShape(value(id).rank()));
    }
  }
  for (const ValueId id : part.inputs()) {
    if (graph().producer(id) != kNone) {
      rewrite.set_declared(id, fixed_shape(value(id).shape()));
    }
  }
  return std::move(rewrite).finish();
}

Trial Bisection::run(const Piece& piece, const std::vector<ValueId>& outputs) const {
  Graph part = cut(piece, outputs);
  Tensors inputs = pick_recorded(part, part.inputs(), values_);
  return try_graph(std::move(part), source(), std::move(inputs), session_, workspace());
}

SampleScore Bisection::score_with(std::span<const LocalError> errors) const {
  const std::vector<ValueId> probes = comparator_.probes_in(graph());
  const std::optional<Recording> results =
      whole_.run(sample_.inputs, value_names(graph(), probes), errors);
  if (!results) {
    return {kBrokenDb, 0};
  }
  RecordedCandidate recorded(graph(), [&](size_t) { return *results; });
  return SampleScore::of(comparator_.compare(recorded, {sample_id_}), sample_id_);
}

}  // namespace plumb
