#include "targets/tidl/remedies.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "diagnose/integers/integer_under_test.h"
#include "diagnose/integers/sensitivity.h"
#include "quantize/lower.h"
#include "quantize/quantizer.h"
#include "quantize/tuning/bias_correction.h"
#include "support/text.h"
#include "targets/tidl/scheme.h"
#include "targets/tidl/terms.h"

namespace plumb::tidl {
namespace {

struct FreeRemedy {
  CalibrationFlag flag;
  Cause cause;  ///< What it cures.
  std::string_view description;
};

/// In the order in which they are worth trying.
constexpr std::array<FreeRemedy, 6> kFreeRemedies = {{
    {kTrueExtremes, Cause::Calibration,
     "ranges from the extremes of all frames, and not from their mean"},
    {kDepthwiseByChannel, Cause::ChannelRange, "a scale for each channel of depthwise weights"},
    {kHistogramRanges, Cause::Outliers, "ranges from histograms, without their tails"},
    {kWeightClipping, Cause::Outliers, "clipping of the largest weights"},
    {kBiasMaySaturate, Cause::RangeMismatch,
     "biases may saturate, so that they do not coarsen the weights"},
    {kBiasCalibration, Cause::PrecisionLoss, "bias calibration"},
}};

/// A flag has to gain this much on the whole model.
constexpr double kWorthAFlagDb = 0.5;

/// A smaller gain may cross the threshold by luck.
constexpr double kSignificantGainDb = 3;

/// The ratio of a tensor's calibration peak to its quantization range. Above 1, it clips.
double overshoot(const IntegerPlan& plan, const PlanParams& all_params, size_t tensor) {
  const QuantParams& params = all_params.tensors[tensor];
  return plan.tensors[tensor].format.is_float() ? 0
                                                : plan.source->statistics[tensor].range.peak() /
                                                      std::max(-params.low(), params.high());
}

bool is_about_ranges(CalibrationFlag flag) {
  return flag == kTrueExtremes || flag == kHistogramRanges;
}

/// In either direction.
double octaves_between(double a, double b) {
  return a > 0 && b > 0 ? std::abs(std::log2(a / b)) : 0;
}

double finest_scale(const std::vector<QuantParams>& all_params) {
  const auto finest =
      std::min_element(all_params.begin(), all_params.end(),
                       [](const auto& a, const auto& b) { return a.scale < b.scale; });
  return finest == all_params.end() ? 0 : finest->scale;
}

size_t position_of_largest(const std::vector<double>& values) {
  return static_cast<size_t>(std::max_element(values.begin(), values.end()) - values.begin());
}

size_t tensor_most_changed(const IntegerPlan& before, const IntegerPlan& after) {
  const auto reach = [](const TensorChoice& choice) {
    return std::max(-choice.extent.low, choice.extent.high);
  };
  std::vector<double> changes;
  for (size_t i = 0; i < after.tensors.size(); ++i) {
    changes.push_back(octaves_between(reach(before.tensors[i]), reach(after.tensors[i])));
  }
  return position_of_largest(changes);
}

size_t layer_most_changed(const IntegerPlan& before, const IntegerPlan& after,
                          CalibrationFlag flag) {
  const PlanParams old_params = params_of(before);
  const PlanParams new_params = params_of(after);
  std::vector<double> changes;
  for (size_t i = 0; i < after.weights.size(); ++i) {
    changes.push_back(flag == kBiasCalibration
                          ? peak_of(after.weights[i].bias_error)
                          : octaves_between(finest_scale(old_params.weights[i]),
                                            finest_scale(new_params.weights[i])));
  }
  return position_of_largest(changes);
}

/// The scheme of the same config with that flag added. Nothing, if it would be no different.
std::optional<Scheme> with_flag(Scheme scheme, CalibrationFlag flag) {
  std::optional<Settings> config = config_of(scheme);
  if (!config || config->has(flag)) {
    return std::nullopt;
  }
  const std::optional<unsigned> flags = flags_with(*config, flag);
  if (!flags || ((*flags & kBiasCalibration) != 0 && !scheme.tuning)) {
    return std::nullopt;
  }
  const Calibration before = scheme.calibration;
  const bool is_configs_own = before == calibration_of(*config);
  config->calibration_flags = *flags;
  scheme.calibration = is_configs_own ? calibration_of(*config) : before;
  if (is_about_ranges(flag) && scheme.calibration == before) {
    return std::nullopt;
  }
  return with_config(std::move(scheme), std::move(*config));
}

/// The node whose range, weights or bias differ most between a plan and the same with `flag`.
std::string node_most_changed(const IntegerPlan& before, const IntegerPlan& after,
                              CalibrationFlag flag) {
  const Layout& layout = after.layout();
  if (is_about_ranges(flag) || layout.layers.empty()) {
    const size_t tensor = tensor_most_changed(before, after);
    return quantizer_of(after.graph(), layout.tensors[tensor].root,
                        after.tensors[tensor].format.bits)
        .node;
  }
  return after.graph().node(layout.layers[layer_most_changed(before, after, flag)].node).name;
}

/// In a dictionary, the true extremes take the place of the other flags, so they are tried last.
std::vector<FreeRemedy> remedies_for(const Settings& config) {
  std::vector<FreeRemedy> remedies(kFreeRemedies.begin(), kFreeRemedies.end());
  std::stable_partition(remedies.begin(), remedies.end(), [&](const FreeRemedy& remedy) {
    return !config.options || remedy.flag != kTrueExtremes;
  });
  return remedies;
}

std::string describe_added(const Settings& config, CalibrationFlag flag) {
  return config.options ? "Set " + options_for(config, flag)
                        : fmt::format("Added {} to calibrationOption", static_cast<unsigned>(flag));
}

}  // namespace

void add_calibration_flags(IntegerRepair& repair) {
  const auto verdict_of = [&](const IntegerPlan& plan) {
    return repair.model.comparator().compare(lower(plan), repair.before.samples());
  };
  Verdict best = verdict_of(repair.plan);
  const Settings config = config_of(repair.plan.scheme).value_or(Settings());
  const size_t earlier_changes = repair.changes.size();
  for (const FreeRemedy& remedy : remedies_for(config)) {
    const std::optional<Scheme> scheme = with_flag(repair.plan.scheme, remedy.flag);
    const bool is_enough =
        !repair.has_further_test && best.score().db >= best.tolerance.pass_mark_db + kIntegerAimDb;
    if (!scheme || is_enough) {
      continue;
    }
    IntegerPlan plan = make_integer_plan(repair.plan.source, *scheme);
    if (scheme->corrects_biases) {
      correct_biases(plan, repair.model.calibration());
    }
    Verdict verdict = verdict_of(plan);
    if (const double gain_db = mean_db(verdict) - mean_db(best); gain_db >= kWorthAFlagDb) {
      if (config.options && remedy.flag == kTrueExtremes) {
        repair.changes.resize(earlier_changes);
      }
      repair.changes.push_back(
          {"config", remedy.cause, node_most_changed(repair.plan, plan, remedy.flag),
           fmt::format("{}, for {:+.1f} dB: {}. That applies to the "
                       "whole model, and changes this layer most.",
                       describe_added(config, remedy.flag), gain_db, remedy.description)});
      repair.plan = std::move(plan);
      best = std::move(verdict);
    }
  }
}

std::optional<Finding> explain_mean_ranges(const IntegerPlan& plan, Comparator& comparator,
                                           const Score& score, double goal_db) {
  const std::optional<Scheme> scheme = with_flag(plan.scheme, kTrueExtremes);
  if (!scheme || plan.scheme.calibration != Calibration::MeanExtremes) {
    return std::nullopt;
  }
  const Workspace& workspace = comparator.workspace();
  const Graph unclipped = lower(make_integer_plan(plan.source, *scheme));
  const double db = comparator.compare(unclipped, workspace.all_samples()).score().db;
  if (db < std::max(goal_db, score.db + kSignificantGainDb)) {
    return std::nullopt;
  }
  const PlanParams all_params = params_of(plan);
  size_t worst = 0;
  int64_t clipped = 0;
  for (size_t i = 0; i < plan.tensors.size(); ++i) {
    worst = overshoot(plan, all_params, i) > overshoot(plan, all_params, worst) ? i : worst;
    clipped += overshoot(plan, all_params, i) > 1 ? 1 : 0;
  }
  const Quantizer place = quantizer_of(plan.graph(), plan.layout().tensors[worst].root,
                                       plan.tensors[worst].format.bits);
  const Settings config = config_of(plan.scheme).value_or(Settings());
  const double peak = plan.source->statistics[worst].range.peak();
  return Finding{
      .cause = Cause::Calibration,
      .node = place.node,
      .detail = fmt::format("{}, {}-bit tensor", place.op, place.bits),
      .message = fmt::format(
          "TIDL takes a range from the mean of each frame's extremes, so the calibration frames "
          "themselves are clipped in {}. The most clipped is '{}', which reaches {} but is cut off "
          "at {}.\nConfirmed: with ranges from the true extremes, the outputs are at {}.",
          counted(clipped, "tensor"), place.tensor, readable(peak),
          readable(peak / overshoot(plan, all_params, worst)), describe_db(db)),
      .remedy = config.options
                    ? fmt::format("Set {} in the options.", options_for(config, kTrueExtremes))
                    : "Add 128 to calibrationOption in the import config.",
      .sample = workspace.samples().load(score.sample).origin,
      .nodes = {place.node}};
}

}  // namespace plumb::tidl
