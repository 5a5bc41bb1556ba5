#include "diagnose/runtimes/bisection.h"

#include <algorithm>

#include "candidates/counterparts.h"
#include "compare/metrics.h"
#include "diagnose/runtimes/made_up.h"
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

/// How many samples to look through for one that can serve as a second input.
constexpr size_t kMostOtherSamples = 4;

/// Other sizes would cost some runtimes another build, and equal values would prove nothing.
bool is_another_input(const Tensors& a, const Tensors& b) {
  const auto same_shape = [](const Tensor& x, const Tensor& y) { return x.shape() == y.shape(); };
  const auto same_bytes = [](const Tensor& x, const Tensor& y) {
    return std::equal(x.data(), x.data() + x.byte_size(), y.data(), y.data() + y.byte_size());
  };
  return std::equal(a.begin(), a.end(), b.begin(), same_shape) &&
         !std::equal(a.begin(), a.end(), b.begin(), same_bytes);
}

}  // namespace

double Trial::worst_db() const {
  double worst = kExactDb;
  for (const LocalError& error : errors) {
    worst = std::min(worst, error.db);
  }
  return worst;
}

Trial try_graph(Graph graph, const SourceFile* source, Tensors inputs, RuntimeSession& session,
                Workspace& workspace, Tensors second_inputs) {
  workspace.report(fmt::format("Building with {}", session.name()), session.builds() + 1, 0);
  Trial trial{std::make_shared<Replayer>(std::move(graph), workspace), std::move(inputs)};
  const auto inputs_of = [&](size_t sample) { return sample == 0 ? trial.inputs : second_inputs; };
  trial.failure = session.run(trial.graph(), source, second_inputs.empty() ? 1 : 2, inputs_of);
  if (trial.failure && trial.failure->sample == 1) {
    trial.failure = session.run(trial.graph(), source, 1, inputs_of);
  } else if (!trial.failure && !second_inputs.empty()) {
    trial.second = {std::move(second_inputs), session.outputs(1)};
  }
  if (trial.failure) {
    return trial;
  }
  trial.outputs = session.outputs(0);
  trial.errors = trial.replayer->replay(trial.inputs, trial.outputs);
  for (const LocalError& error : trial.errors) {
    trial.outputs[trial.graph().value(error.tensor).name] = error.recorded;  // No longer flat.
  }
  for (auto& [name, tensor] : trial.second.tensors) {
    tensor = unflattened(tensor, trial.outputs.at(name));
  }
  return trial;
}

std::vector<Miscompute> miscomputes_in(const Trial& trial, double limit_db) {
  return find_miscomputes(*trial.replayer, {trial.inputs, trial.outputs}, &trial.second,
                          trial.errors, limit_db);
}

bool Symptom::shows_in(const Trial& trial) const {
  if (trial.failure) {
    return trial.failure->what == failure;
  }
  return failure.empty() && trial.worst_db() < under_db;
}

SampleScore SampleScore::of(const Verdict& verdict, size_t sample) {
  Verdict ratios = verdict.only({sample});
  ratios.agreements.clear();  // One sample's few answers would make the score jump by chance.
  SampleScore score{.db = ratios.score().db};
  for (const Measurement& measurement : verdict.measurements) {
    const bool is_output = measurement.probe.tensor == measurement.probe.output;
    for (const Metric& metric : measurement.metrics) {
      if (metric.sample == sample) {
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
      steps_(whole_.graph(), source_.get()),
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

Tensors Bisection::second_inputs(const Graph& part, const Tensors& first) const {
  const Samples& samples = workspace().samples();
  for (size_t step = 1; step < samples.size() && step <= kMostOtherSamples; ++step) {
    const Tensors given =
        workspace().feed(graph(), samples.load((sample_id_ + step) % samples.size()));
    const std::optional<Recording> values =
        is_another_input(sample_.inputs, given)
            ? whole_.run(given, value_names(part, part.inputs()))
            : std::nullopt;
    if (Tensors second = values ? pick_recorded(part, part.inputs(), *values) : first;
        is_another_input(first, second)) {
      return second;
    }
  }
  return other_inputs(part, first);
}

Trial Bisection::run(const Piece& piece, const std::vector<ValueId>& outputs, bool twice) const {
  Graph part = cut(piece, outputs);
  Tensors inputs = pick_recorded(part, part.inputs(), values_);
  Tensors second = twice ? second_inputs(part, inputs) : Tensors();
  return try_graph(std::move(part), source(), std::move(inputs), session_, workspace(),
                   std::move(second));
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
