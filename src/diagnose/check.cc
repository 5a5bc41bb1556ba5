#include "diagnose/check.h"

#include "diagnose/doubts.h"
#include "diagnose/faults/explain.h"
#include "diagnose/faults/incurable.h"
#include "diagnose/faults/winograd.h"
#include "diagnose/notes.h"

namespace plumb {
namespace {

constexpr double kClearPassDb = 10;
constexpr size_t kLargestFragment = 12;

/// A set that barely passes may be a fragment of a fault, without the layer where it starts. So its
/// regions are grown to those that a clear pass needs, unless that takes in far more layers.
WideSet completed(const Subject& subject, Judge& judge, SearchGoal goal, WideSet barely) {
  goal.db += kClearPassDb;
  goal.failing_sample = barely.worst_sample;
  goal.kept = barely.layers;
  goal.only_suspects = barely.layers.size() > kLargestFragment;
  std::optional<WideSet> clearly =
      barely.db < goal.db ? find_wide_set(subject, judge, goal) : std::nullopt;
  if (!clearly) {
    return barely;
  }
  for (const LayerSet& region : subject.regions_of(clearly->layers)) {
    if (without(region, barely.layers) == region) {
      clearly->layers = without(clearly->layers, region);
    }
  }
  clearly->db = judge.examine(subject.lowered(clearly->layers), goal.samples).score().db;
  for (const size_t sample : barely.witnesses) {
    if (std::count(clearly->witnesses.begin(), clearly->witnesses.end(), sample) == 0) {
      clearly->witnesses.push_back(sample);
    }
  }
  const size_t most_layers = 2 * std::max(kLargestFragment, barely.layers.size());
  return clearly->db > barely.db && clearly->layers.size() <= most_layers ? *clearly : barely;
}

/// Nothing, if no choice of float32 layers recovers the outputs.
std::optional<std::vector<Finding>> diagnose(const Subject& subject, Judge& judge, Score failure,
                                             double mark_db) {
  const SearchGoal goal{mark_db, judge.laboratory().all_samples(), failure.sample,
                        subject.narrow_layers()};
  std::optional<WideSet> found = find_wide_set(subject, judge, goal);
  if (!found) {
    return std::nullopt;
  }
  const WideSet wide = completed(subject, judge, goal, std::move(*found));
  SampleRanges ranges(subject, judge.laboratory());
  const std::vector<Fault> faults = find_faults(subject, judge, wide, mark_db, ranges);
  return explain_faults(subject, judge, wide, faults, ranges);
}

/// A converted model's constants are already rounded, so widening it cannot bring them back. Its
/// reference, typed in the same way, has the same faults and can be cured of them.
std::optional<std::vector<Finding>> diagnose_twin(const Subject& subject, const Graph& reference,
                                                  Judge& judge, double mark_db) {
  PrecisionPlan plan =
      make_plan(reference, {.type = subject.format(), .accumulator = subject.plan().accumulator});
  for (const Layer& layer : subject.layers()) {
    if (layer.type != DType::Undefined) {
      plan.by_node[layer.node->name] = layer.type;
    }
  }
  const Subject twin(reference, std::move(plan), judge.laboratory().constants());
  const Score score = judge.examine(twin.lowered(), judge.laboratory().all_samples()).score();
  return score.db < mark_db ? diagnose(twin, judge, score, mark_db) : std::nullopt;
}

std::vector<Finding> find_causes(const Subject& subject, Judge& judge, const CheckResult& result,
                                 const CheckOptions& options) {
  if (std::optional<Finding> finding =
          explain_winograd(subject, judge, result.verdict.score(), result.pass_mark_db)) {
    return {std::move(*finding)};
  }
  auto findings = diagnose(subject, judge, result.verdict.score(), result.pass_mark_db);
  if (!findings && options.reference && is_narrow_float(subject.format())) {
    findings = diagnose_twin(subject, *options.reference, judge, result.pass_mark_db);
  }
  if (!findings) {
    return {explain_incurable(subject, judge, judge.laboratory().all_samples())};
  }
  return std::move(*findings);
}

/// The verdict and the layers, from one narrow run of each sample.
void examine_with_layers(const Subject& subject, Judge& judge, const CheckOptions& options,
                         Survey& narrow_run, CheckResult& result) {
  Laboratory& laboratory = judge.laboratory();
  // Layers are compared with the model's own float32 form, which is usually the reference too.
  LayerMeter meter(subject,
                   options.reference ? laboratory.build(subject.widened()) : judge.reference(),
                   laboratory, &narrow_run);
  std::function<Tensors()> reference_outputs;
  if (!options.reference) {
    reference_outputs = [&] { return meter.wide_outputs(); };
  }
  result.verdict =
      judge.examine(subject.lowered(), laboratory.all_samples(), &meter, reference_outputs);
  result.layers = meter.rows();
}

}  // namespace

Judge make_judge(const Graph& model, Laboratory& laboratory, const CheckOptions& options) {
  const Graph& reference = options.reference ? *options.reference : model;
  return {laboratory, widen(reference, laboratory.constants()),
          /*is_trusted=*/coarsest_type(reference) == DType::Float32};
}

CheckResult check(const Graph& model, Laboratory& laboratory, const CheckOptions& options) {
  const Subject subject(model, make_plan(model, options.precision), laboratory.constants());
  Judge judge = make_judge(model, laboratory, options);
  Survey narrow_run(/*only_narrow=*/true);
  CheckResult result{
      .format = subject.format(),
      .pass_mark_db = options.min_sqnr_db.value_or(default_pass_mark(subject.format())),
  };
  // An observed run has the same bits as any other, but for Winograd's method in float32.
  const bool is_unobserved = options.as_shipped && subject.format() == DType::Float32;
  if (options.layers) {
    examine_with_layers(subject, judge, options, narrow_run, result);
  } else if (!is_unobserved) {
    result.verdict = judge.examine(subject.lowered(), laboratory.all_samples(), &narrow_run);
  }
  if (is_unobserved) {
    result.verdict = judge.examine_as_shipped(subject.lowered());
  }
  if (!result.fails()) {
    note_near_overflow(subject, narrow_run, result.notes);
    note_scarce_data(laboratory.samples(), result.notes);
  } else {
    result.findings = find_causes(subject, judge, result, options);
  }
  doubt_random_data(laboratory.samples(), result.doubts);
  doubt_uncompared(result.verdict, result.doubts);
  doubt_reference(options.reference, result.doubts);
  if (!options.reference && !result.fails()) {
    doubt_stored_constants(subject, judge, result.pass_mark_db, result.doubts);
  }
  note_unchecked(subject, result.verdict, options.reference.has_value(), result.notes);
  return result;
}

}  // namespace plumb
