#include "diagnose/integers/check.h"

#include <fmt/core.h>

#include "diagnose/doubts.h"
#include "diagnose/integers/planned.h"
#include "diagnose/integers/stored.h"
#include "diagnose/integers/written_out.h"
#include "diagnose/notes.h"
#include "diagnose/tidl/border.h"
#include "diagnose/tidl/remedies.h"
#include "precision/quantized.h"
#include "quantize/lower.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kMostMeasuredSamples = 16;

/// An error this far above the pass mark has little part in a failure.
constexpr double kMinorDb = 6;

double pass_mark_for(int bits, const CheckOptions& options) {
  return options.min_sqnr_db.value_or(
      Scheme{.weight_bits = bits, .activation_bits = bits}.default_pass_mark());
}

IntegerCheck judged(const Graph& integer, int bits, Comparator& comparator,
                    const CheckOptions& options) {
  const Scheme scheme{.weight_bits = bits, .activation_bits = bits};
  IntegerCheck check{
      .result = {.format = bits > 8 ? DType::Int16 : DType::Int8,
                 .pass_mark_db = pass_mark_for(bits, options),
                 .verdict = comparator.examine(integer, comparator.workspace().all_samples())},
      .precision = scheme.name()};
  doubt_random_data(comparator.workspace().samples(), check.result.doubts);
  doubt_uncompared(check.result.verdict, check.result.doubts);
  doubt_reference(options.reference, check.result.doubts);
  note_unchecked_outputs(check.result.verdict, check.result.notes);
  return check;
}

StoredQuantizers stored_quantizers(const Graph& model, Workspace& workspace,
                                   const CheckOptions& options) {
  const Graph* reference = options.reference ? &*options.reference : nullptr;
  return {model, reference,
          reference != nullptr ? measure_ranges(*reference, workspace) : RangeStatistics()};
}

/// Adds to the findings if rounding alone, as `verdict` has it, misses the pass mark.
void rank_quantizers(const IntegerPlan& plan, Comparator& comparator, const Verdict& verdict,
                     const CheckOptions& options, IntegerCheck& check) {
  CheckResult& result = check.result;
  bool fails =
      result.fails() && (verdict.score().db < result.pass_mark_db || result.findings.empty());
  if (const std::optional<Finding> finding =
          fails ? tidl::explain_mean_ranges(plan, comparator, verdict.score(), result.pass_mark_db)
                : std::nullopt) {
    result.findings.push_back(*finding);
    fails = false;
  }
  if (!fails && !options.layers) {
    return;
  }
  const PlannedQuantizers quantizers(plan);
  const Sensitivity sensitivity(quantizers, comparator, verdict.score().sample);
  check.effects = sensitivity.effects();
  if (!check.effects.empty() && check.effects.front().score.db < verdict.score().db) {
    result.notes.emplace_back(
        "single roundings are measured on a few samples and without bias correction, so one can "
        "seem worse than the whole");
  }
  if (fails) {
    const RangeStatistics ranges =
        measure_ranges(plan.graph(), comparator.workspace(), verdict.score().sample);
    const std::vector<Finding> findings = explain_quantizers(
        plan.graph(), sensitivity, result.pass_mark_db, comparator.workspace().samples(),
        [&](const Effect& effect) { return find_reason(quantizers, sensitivity, effect, ranges); });
    result.findings.insert(result.findings.end(), findings.begin(), findings.end());
  }
}

/// The worst border is to blame, however small, if rounding alone would pass.
void blame_borders(const std::vector<tidl::BorderError>& borders, double rounding_db,
                   const Samples& samples, CheckResult& result) {
  for (const tidl::BorderError& border : borders) {
    const bool tips_it = &border == &borders.front() && rounding_db >= result.pass_mark_db;
    if (result.fails() && (tips_it || border.score.db < result.pass_mark_db + kMinorDb)) {
      result.findings.push_back(tidl::explain_border(border, rounding_db, samples));
    } else {
      result.notes.push_back(tidl::note_on(border));
    }
  }
}

/// The nodes that round tensors even when all roundings that can be are switched off.
std::vector<std::string> still_rounding(const Graph& unrounded) {
  std::vector<std::string> names;
  for_each_node(unrounded, [&](const Graph& owner, const Node& node) {
    const std::string& type = node.op->type();
    const bool rounds = type.ends_with("QuantizeLinear") ||
                        (reads_quantized(*node.op) && type != "DequantizeLinear");
    if (rounds && !owner.constant(node.inputs.front())) {
      names.push_back(node.name);
    }
  });
  return names;
}

void doubt_missing_reference(const std::vector<std::string>& stuck, bool is_itself,
                             CheckResult& result) {
  if (!is_itself) {
    result.doubts.push_back(doubt_quantized(fmt::format(
        "it was compared with its own graph, with the tensors clamped but not rounded. Its "
        "weights{} and any clipping are unchecked",
        stuck.empty() ? "" : fmt::format(", the rounding at {},", listed(stuck, 3)))));
    return;
  }
  result.doubts.push_back(doubt_quantized(
      "nothing could be compared: its rounding cannot be undone. It was only seen to give finite "
      "results"));
  // That it agrees with itself must not be shown as an exact result.
  for (Measurement& measurement : result.verdict.measurements) {
    for (Metric& metric : measurement.metrics) {
      if (metric.flaw == Flaw::None) {
        metric = {.sample = metric.sample};
      }
    }
  }
}

Finding explain_stuck(const std::vector<std::string>& stuck) {
  return {.node = stuck.front(),
          .message = fmt::format(
              "The rounding at {} cannot be switched off, so no layer could be singled out.",
              listed(stuck, 3)),
          .remedy =
              "Check the float model with --precision int8 and the same kind of scales, or "
              "quantize it to QuantizeLinear and DequantizeLinear pairs."};
}

}  // namespace

std::vector<LayerRow> compare_layers(const Graph& integer, const Graph& real,
                                     Workspace& workspace) {
  const Engine wide = workspace.build(real);
  EngineOptions literal = wide.options();
  literal.integers = false;
  const MixedModel subject(real, {}, workspace.constants());
  std::vector<LayerRow> rows =
      measure_layers(subject, Engine(with_pairs_written_out(integer), literal), wide, workspace);
  std::map<std::string, DType> types;
  for (const Node& node : integer.nodes()) {
    const NodeId producer =
        node.inputs.empty() || node.inputs[0] == kNone ? kNone : integer.producer(node.inputs[0]);
    if (producer != kNone && integer.node(producer).op->type() == "DequantizeLinear") {
      types[node.name] = size_of(integer.value(integer.node(producer).inputs[0]).dtype) > 1
                             ? DType::Int16
                             : DType::Int8;
    }
  }
  for (LayerRow& row : rows) {
    row.type = types.contains(row.node) ? types[row.node] : row.type;
  }
  return rows;
}

Graph without_rounding(const Graph& model, Workspace& workspace, const CheckOptions& options) {
  return stored_quantizers(with_pairs_written_out(model), workspace, options).with_only({});
}

RangeStatistics measure_ranges(const Graph& graph, Workspace& workspace, size_t worst_sample) {
  SampleIds samples = workspace.all_samples();
  samples.resize(std::min(samples.size(), kMostMeasuredSamples));
  if (worst_sample >= samples.size()) {
    samples.push_back(worst_sample);
  }
  RangeStatistics ranges;
  ranges.run(workspace, graph, samples);
  return ranges;
}

Comparator integer_comparator(Workspace& workspace, const Graph& reference, Statistic statistic) {
  return {workspace, widen(reference, workspace.constants()), /*is_trusted=*/true, statistic};
}

IntegerCheck check_planned(const Graph& model, const IntegerPlan& plan, Workspace& workspace,
                           const CheckOptions& options) {
  const int bits = std::min(plan.scheme.weight_bits, plan.scheme.activation_bits);
  const Statistic statistic =
      Statistic::median(pass_mark_for(bits, options), plan.scheme.holds_out);
  Comparator comparator =
      integer_comparator(workspace, options.reference ? *options.reference : model, statistic);
  const Graph integer = lower(plan);
  IntegerCheck check = judged(integer, bits, comparator, options);
  CheckResult& result = check.result;
  if (const auto borders = tidl::measure_borders(model, plan.scheme, comparator); borders.empty()) {
    rank_quantizers(plan, comparator, result.verdict, options, check);
  } else {
    // Rounding is judged against the folded model, so that the border is not laid at its door.
    Comparator of_rounding = integer_comparator(workspace, plan.graph(), statistic);
    const Verdict verdict = of_rounding.examine(integer, workspace.all_samples());
    blame_borders(borders, verdict.score().db, workspace.samples(), result);
    rank_quantizers(plan, of_rounding, verdict, options, check);
  }
  if (options.layers) {
    result.layers = compare_layers(integer, plan.graph(), workspace);
  }
  return check;
}

IntegerCheck check_stored(const Graph& model, Workspace& workspace, const CheckOptions& options) {
  const Graph* reference = options.reference ? &*options.reference : nullptr;
  const Graph paired = with_pairs_written_out(model);
  const StoredQuantizers quantizers = stored_quantizers(paired, workspace, options);
  const Graph unrounded = quantizers.with_only({});
  int bits = quantizers.all().empty() ? 8 : kMostBits;
  for (const Quantizer& quantizer : quantizers.all()) {
    bits = std::min(bits, quantizer.bits);
  }
  Comparator comparator =
      integer_comparator(workspace, reference != nullptr ? *reference : unrounded,
                         Statistic::median(pass_mark_for(bits, options)));
  IntegerCheck check = judged(model, bits, comparator, options);
  check.precision = quantized_format_of(model).value_or(check.precision);
  CheckResult& result = check.result;
  const std::vector<std::string> stuck = still_rounding(unrounded);
  if (reference == nullptr) {
    doubt_missing_reference(stuck, quantizers.all().empty(), result);
  }
  if (!result.fails() && !options.layers) {
    return check;
  }
  const Sensitivity sensitivity(quantizers, comparator, result.verdict.score().sample);
  check.effects = sensitivity.effects();
  if (result.fails()) {
    const RangeStatistics ranges =
        measure_ranges(unrounded, workspace, result.verdict.score().sample);
    result.findings = explain_quantizers(
        paired, sensitivity, result.pass_mark_db, workspace.samples(), [&](const Effect& effect) {
          return find_reason(quantizers, sensitivity, effect, ranges, workspace);
        });
  }
  if (!stuck.empty() && !result.findings.empty() &&
      result.findings.front().cause == Cause::Unexplained) {
    result.findings = {explain_stuck(stuck)};
  }
  if (options.layers) {
    result.layers = compare_layers(paired, unrounded, workspace);
  }
  return check;
}

}  // namespace plumb
