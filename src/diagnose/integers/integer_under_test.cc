#include "diagnose/integers/integer_under_test.h"

#include <fmt/core.h>

#include "diagnose/causes/cause_rule.h"
#include "diagnose/floats/find_causes.h"
#include "diagnose/integers/costs.h"
#include "diagnose/integers/findings.h"
#include "diagnose/integers/integer_layers.h"
#include "diagnose/integers/integer_search.h"
#include "diagnose/models/model_pair.h"
#include "support/text.h"

namespace plumb {

IntegerUnderTest::IntegerUnderTest(const Graph& model, IntegerPlan plan, IntegerRules rules,
                                   Workspace& calibration, Workspace& workspace,
                                   const CheckOptions& options)
    : EngineUnderTest(
          model, Tolerance::of(plan.scheme.format(), options.min_sqnr_db, plan.scheme.holds_out),
          workspace, options),
      original_(model),
      plan_(std::move(plan)),
      rules_(std::move(rules)),
      calibration_(calibration) {
  if (plan_.scheme.calibration == Calibration::MinMax) {
    rules_.advice.stop_clipping.clear();
  }
  float_findings_ = check_float_layers();
}

IntegerUnderTest::IntegerUnderTest(const IntegerUnderTest& original, IntegerPlan plan)
    : EngineUnderTest(&original),
      original_(original.original_),
      plan_(std::move(plan)),
      rules_(original.rules_),
      calibration_(original.calibration_),
      float_findings_(original.float_findings_) {}

bool IntegerUnderTest::passes(const Verdict& verdict) {
  return verdict.passes() && float_findings_.empty();
}

void IntegerUnderTest::diagnose(CheckResult& result) {
  add_caveats(result);
  result.ranking.emplace();
  result.findings = float_findings_;
  if (result.findings.empty() && explain_differences(plan_.graph(), result)) {
    result.notes.emplace_back(
        "its quantization was not looked into, since the float model differs already");
  } else if (!options().ranks_roundings) {
    if (result.fails()) {
      result.notes.emplace_back(
          "with <<force>>, the causes are not looked for; <<plumb check>> does that");
    }
  } else if (rules_.diagnose != nullptr) {
    rules_.diagnose(*this, result);
  } else {
    rank_quantizers(comparator(), result.verdict, result.fails() && result.findings.empty(),
                    result);
  }
  if (options().layers) {
    result.layers =
        options().reference
            ? ModelPair(graph(), *options().reference, workspace(), result.verdict.score().sample)
                  .measure_layers(graph(), options().backend)
            : compare_layers(graph(), plan_.graph(), workspace(), options().backend);
  }
}

/// Narrow float layers are held to their own format's tolerance. That of integers is lower and
/// looks at the median, so it would let an overflow on a few samples through.
std::vector<Finding> IntegerUnderTest::check_float_layers() const {
  if (plan_.floats.by_node.empty()) {
    return {};
  }
  const MixedModel floats(plan_.graph(), plan_.floats, workspace().constants());
  const NumberFormat format = floats.format();
  if (!format.is_narrow_float()) {
    return {};
  }
  const Tolerance tolerance = Tolerance::of(format, options().min_sqnr_db);
  Comparator of_floats(workspace(), plan_.graph(), /*is_trusted=*/true, tolerance);
  const Verdict verdict = of_floats.compare(floats.lowered(), workspace().all_samples());
  std::vector<Finding> findings = verdict.passes()
                                      ? std::vector<Finding>()
                                      : find_float_causes(floats, of_floats, verdict.score(), {});
  for (Finding& finding : findings) {
    finding.message =
        fmt::format("With nothing quantized, the {} layers miss their {} dB.\n{}",
                    format.long_name(), readable(tolerance.pass_mark_db), finding.message);
    finding.remedy = fmt::format("Keep {} in float32, with a later <<layer-precision>>.",
                                 listed(finding.nodes, 4));
    finding.is_repairable = false;
  }
  return findings;
}

void IntegerUnderTest::rank_quantizers(Comparator& comparator, const Verdict& verdict,
                                       bool explains, CheckResult& result) const {
  if (!explains && !options().layers) {
    return;
  }
  const PlannedQuantizers quantizers(plan_);
  const Sensitivity sensitivity(quantizers, comparator, verdict);
  const std::vector<Effect>& effects = result.ranking.emplace(sensitivity.effects());
  if (!effects.empty() && effects.front().score.db < verdict.score().db) {
    result.notes.emplace_back(
        "single roundings are measured on a few samples and without bias correction, so one can "
        "seem worse than the whole");
  }
  if (explains) {
    const std::vector<Finding> findings = explain_quantizers(
        sensitivity, verdict.goal_db(), workspace().samples(),
        [&](const Effect& effect) { return find_reason(quantizers, sensitivity, effect); });
    result.findings.insert(result.findings.end(), findings.begin(), findings.end());
  }
}

Reason IntegerUnderTest::find_reason(const PlannedQuantizers& quantizers,
                                     const Sensitivity& sensitivity, const Effect& effect) const {
  if (const std::optional<Reason> reason = rules_.find_reason != nullptr
                                               ? rules_.find_reason(quantizers, sensitivity, effect)
                                               : std::nullopt) {
    return *reason;
  }
  Suspect suspect = sensitivity.suspect(effect);
  suspect.advice = rules_.advice;
  return plumb::find_reason(suspect);
}

std::unique_ptr<RepairSearch> IntegerUnderTest::search_repairs(const SampleIds& samples,
                                                               const RepairOptions& options) {
  return search_integer_repairs(*this, samples, options);
}

void IntegerUnderTest::describe_repair(CheckResult& result, const RepairOptions& /*options*/) {
  result.repair.value().wide = wide_share_of(plan_, workspace());
  add_caveats(result);
}

}  // namespace plumb
