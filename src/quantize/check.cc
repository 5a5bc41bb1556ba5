#include "quantize/check.h"

#include <fmt/core.h>

#include "diagnose/doubts.h"
#include "diagnose/notes.h"
#include "precision/quantized.h"
#include "quantize/causes/planned.h"
#include "quantize/causes/stored.h"
#include "quantize/causes/written_out.h"
#include "quantize/lower.h"
#include "quantize/tidl/border.h"
#include "quantize/tidl/remedies.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kMostSurveyedSamples = 16;

/// An error this far above the pass mark has little part in a failure.
constexpr double kMinorDb = 6;

double pass_mark_for(int bits, const CheckOptions& options) {
  return options.min_sqnr_db.value_or(
      Scheme{.weight_bits = bits, .activation_bits = bits}.default_pass_mark());
}

IntegerCheck judged(const Graph& integer, int bits, Judge& judge, const CheckOptions& options) {
  const Scheme scheme{.weight_bits = bits, .activation_bits = bits};
  IntegerCheck check{
      .result = {.format = bits > 8 ? DType::Int16 : DType::Int8,
                 .pass_mark_db = pass_mark_for(bits, options),
                 .verdict = judge.examine(integer, judge.laboratory().all_samples())},
      .precision = scheme.name()};
  doubt_random_data(judge.laboratory().samples(), check.result.doubts);
  doubt_uncompared(check.result.verdict, check.result.doubts);
  doubt_reference(options.reference, check.result.doubts);
  note_unchecked_outputs(check.result.verdict, check.result.notes);
  return check;
}

StoredRoundings stored_roundings(const Graph& model, Laboratory& laboratory,
                                 const CheckOptions& options) {
  const Graph* reference = options.reference ? &*options.reference : nullptr;
  return {model, reference, reference != nullptr ? survey_of(*reference, laboratory) : Survey()};
}

/// Adds to the findings if rounding alone, as `verdict` has it, misses the pass mark.
void rank_roundings(const IntegerPlan& plan, Judge& judge, const Verdict& verdict,
                    const CheckOptions& options, IntegerCheck& check) {
  CheckResult& result = check.result;
  bool fails =
      result.fails() && (verdict.score().db < result.pass_mark_db || result.findings.empty());
  if (const std::optional<Finding> finding =
          fails ? tidl::explain_mean_ranges(plan, judge, verdict.score(), result.pass_mark_db)
                : std::nullopt) {
    result.findings.push_back(*finding);
    fails = false;
  }
  if (!fails && !options.layers) {
    return;
  }
  const PlannedRoundings roundings(plan);
  const Sensitivity sensitivity(roundings, judge, verdict.score().sample);
  check.effects = sensitivity.effects();
  if (!check.effects.empty() && check.effects.front().score.db < verdict.score().db) {
    result.notes.emplace_back(
        "single roundings are measured on a few samples and without bias correction, so one can "
        "seem worse than the whole");
  }
  if (fails) {
    const Survey ranges = survey_of(plan.graph(), judge.laboratory(), verdict.score().sample);
    const std::vector<Finding> findings = explain_roundings(
        plan.graph(), sensitivity, result.pass_mark_db, judge.laboratory().samples(),
        [&](const Effect& effect) { return find_reason(roundings, sensitivity, effect, ranges); });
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
    for (Reading& reading : measurement.readings) {
      if (reading.flaw == Flaw::None) {
        reading = {.sample = reading.sample};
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
                                     Laboratory& laboratory) {
  const Engine wide = laboratory.build(real);
  EngineOptions literal = wide.options();
  literal.integers = false;
  const Subject subject(real, {}, laboratory.constants());
  std::vector<LayerRow> rows =
      measure_layers(subject, Engine(with_pairs_written_out(integer), literal), wide, laboratory);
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

Graph without_rounding(const Graph& model, Laboratory& laboratory, const CheckOptions& options) {
  return stored_roundings(with_pairs_written_out(model), laboratory, options).with_only({});
}

Survey survey_of(const Graph& graph, Laboratory& laboratory, size_t telling) {
  SampleIds samples = laboratory.all_samples();
  samples.resize(std::min(samples.size(), kMostSurveyedSamples));
  if (telling >= samples.size()) {
    samples.push_back(telling);
  }
  Survey survey;
  survey.run(laboratory, graph, samples);
  return survey;
}

Judge integer_judge(Laboratory& laboratory, const Graph& reference, Statistic statistic) {
  return {laboratory, widen(reference, laboratory.constants()), /*is_trusted=*/true, statistic};
}

IntegerCheck check_planned(const Graph& model, const IntegerPlan& plan, Laboratory& laboratory,
                           const CheckOptions& options) {
  const int bits = std::min(plan.scheme.weight_bits, plan.scheme.activation_bits);
  const Statistic statistic =
      Statistic::median(pass_mark_for(bits, options), plan.scheme.holds_out);
  Judge judge =
      integer_judge(laboratory, options.reference ? *options.reference : model, statistic);
  const Graph integer = lower(plan);
  IntegerCheck check = judged(integer, bits, judge, options);
  CheckResult& result = check.result;
  if (const auto borders = tidl::measure_borders(model, plan.scheme, judge); borders.empty()) {
    rank_roundings(plan, judge, result.verdict, options, check);
  } else {
    // Rounding is judged against the folded model, so that the border is not laid at its door.
    Judge of_rounding = integer_judge(laboratory, plan.graph(), statistic);
    const Verdict verdict = of_rounding.examine(integer, laboratory.all_samples());
    blame_borders(borders, verdict.score().db, laboratory.samples(), result);
    rank_roundings(plan, of_rounding, verdict, options, check);
  }
  if (options.layers) {
    result.layers = compare_layers(integer, plan.graph(), laboratory);
  }
  return check;
}

IntegerCheck check_stored(const Graph& model, Laboratory& laboratory, const CheckOptions& options) {
  const Graph* reference = options.reference ? &*options.reference : nullptr;
  const Graph paired = with_pairs_written_out(model);
  const StoredRoundings roundings = stored_roundings(paired, laboratory, options);
  const Graph unrounded = roundings.with_only({});
  int bits = roundings.all().empty() ? 8 : kMostBits;
  for (const Rounding& rounding : roundings.all()) {
    bits = std::min(bits, rounding.bits);
  }
  Judge judge = integer_judge(laboratory, reference != nullptr ? *reference : unrounded,
                              Statistic::median(pass_mark_for(bits, options)));
  IntegerCheck check = judged(model, bits, judge, options);
  check.precision = quantized_format_of(model).value_or(check.precision);
  CheckResult& result = check.result;
  const std::vector<std::string> stuck = still_rounding(unrounded);
  if (reference == nullptr) {
    doubt_missing_reference(stuck, roundings.all().empty(), result);
  }
  if (!result.fails() && !options.layers) {
    return check;
  }
  const Sensitivity sensitivity(roundings, judge, result.verdict.score().sample);
  check.effects = sensitivity.effects();
  if (result.fails()) {
    const Survey ranges = survey_of(unrounded, laboratory, result.verdict.score().sample);
    result.findings = explain_roundings(
        paired, sensitivity, result.pass_mark_db, laboratory.samples(), [&](const Effect& effect) {
          return find_reason(roundings, sensitivity, effect, ranges, laboratory);
        });
  }
  if (!stuck.empty() && !result.findings.empty() &&
      result.findings.front().cause == Cause::Unexplained) {
    result.findings = {explain_stuck(stuck)};
  }
  if (options.layers) {
    result.layers = compare_layers(paired, unrounded, laboratory);
  }
  return check;
}

}  // namespace plumb
