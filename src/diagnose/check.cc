#include "diagnose/check.h"

#include "diagnose/doubts.h"
#include "diagnose/floats/explain.h"
#include "diagnose/floats/incurable.h"
#include "diagnose/floats/winograd.h"
#include "diagnose/notes.h"

namespace plumb {
namespace {

constexpr double kClearPassDb = 10;
constexpr size_t kLargestFragment = 12;

/// A set that barely passes may be a fragment of a fault, without the layer where it starts. So its
/// regions are grown to those that a clear pass needs, unless that takes in far more layers.
WideSet completed(const MixedModel& subject, Comparator& comparator, SearchGoal goal,
                  WideSet barely) {
  goal.db += kClearPassDb;
  goal.failing_sample = barely.worst_sample;
  goal.kept = barely.layers;
  goal.only_suspects = barely.layers.size() > kLargestFragment;
  std::optional<WideSet> clearly =
      barely.db < goal.db ? find_wide_set(subject, comparator, goal) : std::nullopt;
  if (!clearly) {
    return barely;
  }
  for (const LayerSet& region : subject.regions_of(clearly->layers)) {
    if (without(region, barely.layers) == region) {
      clearly->layers = without(clearly->layers, region);
    }
  }
  clearly->db = comparator.examine(subject.lowered(clearly->layers), goal.samples).score().db;
  for (const size_t sample : barely.failing_samples) {
    if (std::count(clearly->failing_samples.begin(), clearly->failing_samples.end(), sample) == 0) {
      clearly->failing_samples.push_back(sample);
    }
  }
  const size_t most_layers = 2 * std::max(kLargestFragment, barely.layers.size());
  return clearly->db > barely.db && clearly->layers.size() <= most_layers ? *clearly : barely;
}

/// Nothing, if no choice of float32 layers recovers the outputs.
std::optional<std::vector<Finding>> diagnose(const MixedModel& subject, Comparator& comparator,
                                             Score failure, double mark_db) {
  const SearchGoal goal{mark_db, comparator.workspace().all_samples(), failure.sample,
                        subject.narrow_layers()};
  std::optional<WideSet> found = find_wide_set(subject, comparator, goal);
  if (!found) {
    return std::nullopt;
  }
  const WideSet wide = completed(subject, comparator, goal, std::move(*found));
  SampleRanges ranges(subject, comparator.workspace());
  const std::vector<Fault> faults = find_faults(subject, comparator, wide, mark_db, ranges);
  return explain_faults(subject, comparator, wide, faults, ranges);
}

/// A converted model's constants are already rounded, so widening it cannot bring them back. Its
/// reference, typed in the same way, has the same faults and can be cured of them.
std::optional<std::vector<Finding>> diagnose_twin(const MixedModel& subject, const Graph& reference,
                                                  Comparator& comparator, double mark_db) {
  PrecisionPlan plan =
      make_plan(reference, {.type = subject.format(), .accumulator = subject.plan().accumulator});
  for (const Layer& layer : subject.layers()) {
    if (layer.type != DType::Undefined) {
      plan.by_node[layer.node->name] = layer.type;
    }
  }
  const MixedModel twin(reference, std::move(plan), comparator.workspace().constants());
  const Score score =
      comparator.examine(twin.lowered(), comparator.workspace().all_samples()).score();
  return score.db < mark_db ? diagnose(twin, comparator, score, mark_db) : std::nullopt;
}

std::vector<Finding> find_causes(const MixedModel& subject, Comparator& comparator,
                                 const CheckResult& result, const CheckOptions& options) {
  if (std::optional<Finding> finding =
          explain_winograd(subject, comparator, result.verdict.score(), result.pass_mark_db)) {
    return {std::move(*finding)};
  }
  auto findings = diagnose(subject, comparator, result.verdict.score(), result.pass_mark_db);
  if (!findings && options.reference && is_narrow_float(subject.format())) {
    findings = diagnose_twin(subject, *options.reference, comparator, result.pass_mark_db);
  }
  if (!findings) {
    return {explain_incurable(subject, comparator, comparator.workspace().all_samples())};
  }
  return std::move(*findings);
}

/// The verdict and the layers, from one narrow run of each sample.
void examine_with_layers(const MixedModel& subject, Comparator& comparator,
                         const CheckOptions& options, RangeStatistics& narrow_run,
                         CheckResult& result) {
  Workspace& workspace = comparator.workspace();
  // Layers are compared with the model's own float32 form, which is usually the reference too.
  LayerMeter meter(subject,
                   options.reference ? workspace.build(subject.widened()) : comparator.reference(),
                   workspace, &narrow_run);
  std::function<Tensors()> reference_outputs;
  if (!options.reference) {
    reference_outputs = [&] { return meter.wide_outputs(); };
  }
  result.verdict =
      comparator.examine(subject.lowered(), workspace.all_samples(), &meter, reference_outputs);
  result.layers = meter.rows();
}

}  // namespace

Comparator make_comparator(const Graph& model, Workspace& workspace, const CheckOptions& options) {
  const Graph& reference = options.reference ? *options.reference : model;
  return {workspace, widen(reference, workspace.constants()),
          /*is_trusted=*/coarsest_type(reference) == DType::Float32};
}

CheckResult check(const Graph& model, Workspace& workspace, const CheckOptions& options) {
  const MixedModel subject(model, make_plan(model, options.precision), workspace.constants());
  Comparator comparator = make_comparator(model, workspace, options);
  RangeStatistics narrow_run(/*only_narrow=*/true);
  CheckResult result{
      .format = subject.format(),
      .pass_mark_db = options.min_sqnr_db.value_or(default_pass_mark(subject.format())),
  };
  // An observed run has the same bits as any other, but for Winograd's method in float32.
  const bool is_unobserved = options.as_shipped && subject.format() == DType::Float32;
  if (options.layers) {
    examine_with_layers(subject, comparator, options, narrow_run, result);
  } else if (!is_unobserved) {
    result.verdict = comparator.examine(subject.lowered(), workspace.all_samples(), &narrow_run);
  }
  if (is_unobserved) {
    result.verdict = comparator.examine_as_shipped(subject.lowered());
  }
  if (!result.fails()) {
    note_near_overflow(subject, narrow_run, result.notes);
    note_scarce_data(workspace.samples(), result.notes);
  } else {
    result.findings = find_causes(subject, comparator, result, options);
  }
  doubt_random_data(workspace.samples(), result.doubts);
  doubt_uncompared(result.verdict, result.doubts);
  doubt_reference(options.reference, result.doubts);
  if (!options.reference && !result.fails()) {
    doubt_stored_constants(subject, comparator, result.pass_mark_db, result.doubts);
  }
  note_unchecked(subject, result.verdict, options.reference.has_value(), result.notes);
  return result;
}

}  // namespace plumb
