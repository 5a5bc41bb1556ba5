#include "diagnose/floats/find_causes.h"

#include <algorithm>

#include "diagnose/floats/explain.h"
#include "diagnose/floats/unexplained.h"
#include "diagnose/floats/winograd.h"
#include "diagnose/search.h"

namespace plumb {
namespace {

/// A set of float32 layers passes clearly if it is this far above the pass mark.
constexpr double kClearPassDb = 10;
/// A set of up to this many layers may be grown with any others, and a larger one only with those
/// near values that are out of range. Growing may at most double the larger of the two numbers.
constexpr size_t kLargestFragment = 12;

/// A set that only just passes may cover only part of a fault, without the layer where it starts.
/// So its regions are grown until it passes clearly, unless that takes in far more layers.
WideSet completed(const MixedModel& model, Comparator& comparator, SearchGoal goal,
                  WideSet barely) {
  const bool is_only_length = barely.length && barely.length->layers == barely.layers;
  if (barely.db >= goal.db + kClearPassDb || is_only_length || !barely.diffuse.empty() ||
      Budget::is_spent(kTimeForMinimizing)) {
    return barely;
  }
  goal.db += kClearPassDb;
  goal.failing_sample = barely.worst_sample;
  goal.kept = barely.layers;
  goal.only_suspects = barely.layers.size() > kLargestFragment;
  std::optional<WideSet> clearly = find_wide_set(model, comparator, goal);
  if (!clearly || !clearly->diffuse.empty()) {
    return barely;
  }
  clearly->length = barely.length;
  for (const LayerSet& region : model.regions_of(clearly->layers)) {
    if (without(region, barely.layers) == region) {
      clearly->layers = without(clearly->layers, region);
    }
  }
  clearly->db = comparator.compare(model.lowered(clearly->layers), goal.samples).score().db;
  for (const size_t sample : barely.failing_samples) {
    if (std::count(clearly->failing_samples.begin(), clearly->failing_samples.end(), sample) == 0) {
      clearly->failing_samples.push_back(sample);
    }
  }
  const size_t most_layers = 2 * std::max(kLargestFragment, barely.layers.size());
  return clearly->db > barely.db && clearly->layers.size() <= most_layers ? *clearly : barely;
}

/// If what a layer rounds to a length is wrong already, that has causes of its own. They are found
/// on the part of the model before it, where no trial's outcome is left to chance.
std::vector<Finding> explain_before(const MixedModel& model, const LengthChange& length,
                                    const Comparator& whole, const FindingListener& listener) {
  if (length.input_db >= default_pass_mark(model.format())) {
    return {};
  }
  const MixedModel part = model_before(model, length);
  Comparator comparator(whole.workspace(), part.widened(), /*is_trusted=*/true,
                        Tolerance::of(part.format()));
  const Score score = comparator.compare(part.lowered(), {length.sample}).score();
  return score.db < comparator.tolerance().pass_mark_db
             ? find_float_causes(part, comparator, score, {}, listener)
             : std::vector<Finding>();
}

/// Nothing, if no choice of float32 layers recovers the outputs.
std::optional<std::vector<Finding>> explain_failure(const MixedModel& model, Comparator& comparator,
                                                    Score failure, double mark_db,
                                                    const FindingListener& listener) {
  const SearchGoal goal{mark_db, comparator.workspace().all_samples(), failure.sample,
                        model.narrow_layers()};
  std::optional<WideSet> found = find_wide_set(model, comparator, goal);
  if (!found) {
    return std::nullopt;
  }
  WideSet wide = std::move(*found);
  std::vector<Finding> findings;
  try {
    wide = completed(model, comparator, goal, wide);
    if (wide.length) {
      findings = explain_before(model, *wide.length, comparator, listener);
    }
  } catch (const Stopped&) {
    // The layers that have been found are still worth reporting.
  }
  SampleRanges ranges(model, comparator.workspace());
  find_faults(model, comparator, wide, mark_db, ranges, [&](const std::vector<Fault>& faults) {
    const Budget overtime;
    for (Finding& finding : explain_faults(model, comparator, wide, faults, ranges)) {
      if (listener) {
        listener(finding);
      }
      findings.push_back(std::move(finding));
    }
  });
  return findings;
}

/// Diagnoses the reference in the model's place, with the model's node types. A converted model's
/// constants are already rounded, so widening it cannot restore them; the reference has the same
/// faults but keeps the original constants.
std::optional<std::vector<Finding>> explain_by_reference(const MixedModel& model,
                                                         const Graph& reference,
                                                         Comparator& comparator, double mark_db,
                                                         const FindingListener& listener) {
  PrecisionPlan plan = make_plan(reference, {.format = model.format(),
                                             .accumulator = model.plan().accumulator,
                                             .arithmetic = model.plan().arithmetic});
  for (const Layer& layer : model.layers()) {
    if (layer.type != DType::Undefined) {
      plan.by_node[layer.node->name] = layer.type;
    }
  }
  const MixedModel twin(reference, std::move(plan), comparator.workspace().constants());
  const Score score =
      comparator.compare(twin.lowered(), comparator.workspace().all_samples()).score();
  return score.db < mark_db ? explain_failure(twin, comparator, score, mark_db, listener)
                            : std::nullopt;
}

}  // namespace

std::vector<Finding> find_float_causes(const MixedModel& model, Comparator& comparator,
                                       Score failure, const std::optional<Graph>& reference,
                                       const FindingListener& listener) {
  const double mark_db = comparator.tolerance().pass_mark_db;
  if (std::optional<Finding> finding = explain_winograd(model, comparator, failure, mark_db)) {
    return {std::move(*finding)};
  }
  auto findings = explain_failure(model, comparator, failure, mark_db, listener);
  if (!findings && reference && is_narrow_float(model.format())) {
    findings = explain_by_reference(model, *reference, comparator, mark_db, listener);
  }
  if (!findings) {
    return {unexplained_finding(model, comparator, comparator.workspace().all_samples())};
  }
  return std::move(*findings);
}

}  // namespace plumb
