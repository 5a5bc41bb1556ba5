#include "targets/tidl/rules.h"

#include <fmt/core.h>

#include "support/text.h"
#include "targets/tidl/arithmetic.h"
#include "targets/tidl/border.h"
#include "targets/tidl/remedies.h"
#include "targets/tidl/scheme.h"
#include "targets/tidl/terms.h"

namespace plumb::tidl {
namespace {

QuantizerAdvice advice_for(const Settings& config) {
  const Terms terms = terms_of(config);
  const std::string list_weights = fmt::format("Add this layer to {}.", terms.wide_weights);
  return {.widen_weights = list_weights,
          .widen_tensor = fmt::format("Add its layer to {}.", terms.wide_features),
          .split_scale = list_weights,
          .split_depthwise_scale = fmt::format("Add this layer to {}, or {}.", terms.wide_weights,
                                               how_to_add(config, kDepthwiseByChannel)),
          .separate = fmt::format("Add this layer to {}.", terms.wide_features),
          .clip = how_to_add(config, kHistogramRanges),
          .stop_clipping = how_to_add(config, kTrueExtremes)};
}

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
  const std::optional<Settings>& config = config_of(scheme);
  return Reason{Cause::RangeMismatch,
                fmt::format("Its bias reaches {}. {}", readable(bias_peak(exact, layer)), harm),
                *proof, config ? advice_for(*config).widen_weights : "Give this layer 16 bits."};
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
  const std::optional<Settings>& config = config_of(scheme);
  if (!config) {
    return {.advice = {.split_scale = "Let tuning equalize the layer, or give it 16 bits."},
            .find_reason = blame_bias};
  }
  return {.advice = advice_for(*config),
          .remedies = {stop_folding, add_calibration_flags},
          .find_reason = blame_bias,
          .diagnose = diagnose_config};
}

}  // namespace plumb::tidl
