#include "targets/tidl/rules.h"

#include <fmt/core.h>

#include "support/text.h"
#include "targets/tidl/arithmetic.h"
#include "targets/tidl/border.h"
#include "targets/tidl/remedies.h"
#include "targets/tidl/scheme.h"

namespace plumb::tidl {
namespace {

constexpr const char* kListWeights = "Add this layer to params16bitNamesList.";

/// Blames a bias so large that the weight scale had to be raised for it to fit its format.
std::optional<Reason> blame_bias(const PlannedQuantizers& quantizers,
                                 const Sensitivity& sensitivity, const Effect& effect) {
  const Scheme& scheme = quantizers.plan().scheme;
  if (!effect.quantizer.is_weights || !scheme.rounds_biases) {
    return std::nullopt;
  }
  const size_t layer = quantizers.index_of(effect.position);
  IntegerPlan exact = quantizers.plan_with_only({effect.position});
  const float step = params_of(exact).weights[layer].front().scale;
  exact.weights[layer].has_exact_bias = true;
  const auto proof =
      describe_gain(effect.score.db, sensitivity.score(lower(exact)).db, "with an exact bias");
  if (!proof) {
    return std::nullopt;
  }
  const float own_step = params_of(exact).weights[layer].front().scale;
  const std::string harm =
      step > own_step
          ? fmt::format("To make room for it, TIDL coarsens the weights' step from {} to {}.",
                        readable(own_step), readable(step))
          : "TIDL gives it one scale, and no more bits than the weights have.";
  return Reason{Cause::RangeMismatch,
                fmt::format("Its bias reaches {}. {}", readable(bias_peak(exact, layer)), harm),
                *proof, config_of(scheme) ? kListWeights : "Give this layer 16 bits."};
}

void diagnose_config(const IntegerUnderTest& model, CheckResult& result) {
  std::optional<Comparator> of_rounding;
  const Verdict verdict = explain_borders(model, of_rounding, result).value_or(result.verdict);
  Comparator& comparator = of_rounding ? *of_rounding : model.comparator();
  const bool is_rounding = result.fails() && (!verdict.passes() || result.findings.empty());
  const std::optional<Finding> clipping =
      is_rounding ? explain_mean_ranges(*model.integer_plan(), comparator, verdict.score(),
                                        result.pass_mark_db())
                  : std::nullopt;
  if (clipping) {
    result.findings.push_back(*clipping);
  }
  model.rank_quantizers(comparator, verdict, is_rounding && !clipping, result);
}

}  // namespace

IntegerRules integer_rules(const Scheme& scheme) {
  if (!config_of(scheme)) {
    return {.advice = {.split_scale = "Let tuning equalize the layer, or give it 16 bits."},
            .find_reason = blame_bias};
  }
  return {.advice = {.widen_weights = kListWeights,
                     .widen_tensor = "Add its layer to outputFeature16bitNamesList.",
                     .split_scale = kListWeights,
                     .split_depthwise_scale =
                         "Add 8 to calibrationOption, or this layer to params16bitNamesList.",
                     .separate = "Add this layer to outputFeature16bitNamesList.",
                     .clip = "add 1 to calibrationOption",
                     .stop_clipping = "add 128 to calibrationOption"},
          .remedies = {stop_folding, add_calibration_flags},
          .find_reason = blame_bias,
          .diagnose = diagnose_config};
}

}  // namespace plumb::tidl
