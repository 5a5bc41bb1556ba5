#include "quantize/check.h"

#include <fmt/core.h>

#include "diagnose/notes.h"
#include "quantize/causes/planned.h"
#include "quantize/causes/stored.h"
#include "quantize/lower.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kMostSurveyedSamples = 16;

Survey survey_of(const Graph& graph, Laboratory& laboratory) {
  SampleIds samples = laboratory.all_samples();
  samples.resize(std::min(samples.size(), kMostSurveyedSamples));
  Survey survey;
  survey.run(laboratory, graph, samples);
  return survey;
}

IntegerCheck judged(const Graph& integer, int bits, Judge& judge, const CheckOptions& options) {
  const Scheme scheme{.weight_bits = bits, .activation_bits = bits};
  IntegerCheck check{
      .result = {.format = bits > 8 ? DType::Int16 : DType::Int8,
                 .pass_mark_db = options.min_sqnr_db.value_or(scheme.default_pass_mark()),
                 .verdict = judge.examine(integer, judge.laboratory().all_samples())},
      .precision = scheme.name()};
  note_random_data(judge.laboratory().samples(), check.result.notes);
  note_unchecked_outputs(check.result.verdict, check.result.notes);
  return check;
}

StoredRoundings stored_roundings(const Graph& model, Laboratory& laboratory,
                                 const CheckOptions& options) {
  const Graph* reference = options.reference ? &*options.reference : nullptr;
  return {model, reference, reference != nullptr ? survey_of(*reference, laboratory) : Survey()};
}

}  // namespace

std::vector<LayerRow> compare_layers(const Graph& integer, const Graph& real,
                                     Laboratory& laboratory) {
  const Engine wide = laboratory.build(real);
  EngineOptions literal = wide.options();
  literal.integers = false;
  const Subject subject(real, {}, laboratory.constants());
  std::vector<LayerRow> rows = measure_layers(subject, Engine(integer, literal), wide, laboratory);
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
  return stored_roundings(model, laboratory, options).with_only({});
}

Judge median_judge(Laboratory& laboratory, const Graph& reference) {
  return {laboratory, widen(reference, laboratory.constants()), /*is_trusted=*/true,
          Statistic::Median};
}

IntegerCheck check_planned(const Graph& model, const IntegerPlan& plan, Laboratory& laboratory,
                           const CheckOptions& options) {
  Judge judge = median_judge(laboratory, options.reference ? *options.reference : model);
  const Graph integer = lower(plan);
  IntegerCheck check = judged(
      integer, std::min(plan.scheme.weight_bits, plan.scheme.activation_bits), judge, options);
  CheckResult& result = check.result;
  if (result.passes() && !options.layers) {
    return check;
  }
  const PlannedRoundings roundings(plan);
  const Sensitivity sensitivity(roundings, judge, result.verdict.score().sample);
  check.effects = sensitivity.effects();
  if (!result.passes()) {
    const Survey ranges = survey_of(plan.graph(), laboratory);
    result.findings = explain_roundings(
        plan.graph(), sensitivity, result.pass_mark_db, laboratory.samples(),
        [&](const Effect& effect) { return find_reason(roundings, sensitivity, effect, ranges); });
  }
  if (options.layers) {
    result.layers = compare_layers(integer, plan.graph(), laboratory);
  }
  return check;
}

IntegerCheck check_stored(const Graph& model, Laboratory& laboratory, const CheckOptions& options) {
  const Graph* reference = options.reference ? &*options.reference : nullptr;
  const StoredRoundings roundings = stored_roundings(model, laboratory, options);
  const Graph unrounded = roundings.with_only({});
  int bits = roundings.all().empty() ? 8 : kMostBits;
  for (const Rounding& rounding : roundings.all()) {
    bits = std::min(bits, rounding.bits);
  }
  Judge judge = median_judge(laboratory, reference != nullptr ? *reference : unrounded);
  IntegerCheck check = judged(model, bits, judge, options);
  CheckResult& result = check.result;
  if (reference == nullptr) {
    result.notes.emplace_back(
        roundings.all().empty()
            ? "the model is quantized in a way that cannot be undone, so it was compared only with "
              "itself, and the quantization is unchecked; give the float model with --reference"
            : "the model is already quantized, so the reference is the same graph with its tensors "
              "clamped but not rounded; its weights, and any clipping, are unchecked; give the "
              "float "
              "model with --reference");
  }
  if (result.passes() && !options.layers) {
    return check;
  }
  const Sensitivity sensitivity(roundings, judge, result.verdict.score().sample);
  check.effects = sensitivity.effects();
  if (!result.passes()) {
    const Survey ranges = survey_of(unrounded, laboratory);
    result.findings = explain_roundings(
        model, sensitivity, result.pass_mark_db, laboratory.samples(),
        [&](const Effect& effect) { return roundings.find_reason(sensitivity, effect, ranges); });
  }
  if (options.layers) {
    result.layers = compare_layers(model, unrounded, laboratory);
  }
  return check;
}

}  // namespace plumb
