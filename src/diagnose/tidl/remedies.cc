#include "diagnose/tidl/remedies.h"

#include <fmt/core.h>

#include <array>
#include <cmath>

#include "diagnose/integers/sensitivity.h"
#include "quantize/channel_links.h"
#include "quantize/lower.h"
#include "support/text.h"

namespace plumb::tidl {
namespace {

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

/// A smaller gain may be luck, which happens to tip the verdict.
constexpr double kTellingGainDb = 3;

/// How many times a tensor's calibration data is as large as its grid.
double overshoot(const IntegerPlan& plan, const PlanParams& grids, size_t tensor) {
  const QuantParams& grid = grids.tensors[tensor];
  return plan.tensors[tensor].bits == kFloatBits
             ? 0
             : plan.source->statistics[tensor].range.peak() / std::max(-grid.low(), grid.high());
}

bool is_about_ranges(CalibrationFlag flag) {
  return flag == kTrueExtremes || flag == kHistogramRanges;
}

/// In either direction.
double octaves_between(double a, double b) {
  return a > 0 && b > 0 ? std::abs(std::log2(a / b)) : 0;
}

double finest_scale(const std::vector<QuantParams>& grids) {
  const auto finest = std::min_element(
      grids.begin(), grids.end(), [](const auto& a, const auto& b) { return a.scale < b.scale; });
  return finest == grids.end() ? 0 : finest->scale;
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
  const PlanParams old_grids = params_of(before);
  const PlanParams new_grids = params_of(after);
  std::vector<double> changes;
  for (size_t i = 0; i < after.weights.size(); ++i) {
    changes.push_back(flag == kBiasCalibration
                          ? peak_of(after.weights[i].bias_error)
                          : octaves_between(finest_scale(old_grids.weights[i]),
                                            finest_scale(new_grids.weights[i])));
  }
  return position_of_largest(changes);
}

}  // namespace

std::span<const FreeRemedy> free_remedies() {
  return kFreeRemedies;
}

std::optional<Scheme> with_flag(Scheme scheme, CalibrationFlag flag) {
  if (!scheme.config || scheme.config->has(flag)) {
    return std::nullopt;
  }
  const Calibration before = scheme.calibration;
  const bool is_configs_own = before == calibration_of(*scheme.config);
  scheme.config->calibration_flags |= flag;
  scheme.calibration = is_configs_own ? calibration_of(*scheme.config) : before;
  if (is_about_ranges(flag) && scheme.calibration == before) {
    return std::nullopt;
  }
  return scheme;
}

std::string node_most_changed(const IntegerPlan& before, const IntegerPlan& after,
                              CalibrationFlag flag) {
  const Layout& layout = after.layout();
  if (is_about_ranges(flag) || layout.layers.empty()) {
    const size_t tensor = tensor_most_changed(before, after);
    return quantizer_of(after.graph(), layout.tensors[tensor].root, after.tensors[tensor].bits)
        .node;
  }
  return after.graph().node(layout.layers[layer_most_changed(before, after, flag)].node).name;
}

std::optional<Finding> explain_mean_ranges(const IntegerPlan& plan, Comparator& comparator,
                                           const Score& score, double goal_db) {
  const std::optional<Scheme> scheme = with_flag(plan.scheme, kTrueExtremes);
  if (!scheme || plan.scheme.calibration != Calibration::MeanExtremes) {
    return std::nullopt;
  }
  const Workspace& workspace = comparator.workspace();
  const Graph unclipped = lower(make_integer_plan(plan.source, *scheme));
  const double db = comparator.examine(unclipped, workspace.all_samples()).score().db;
  if (db < std::max(goal_db, score.db + kTellingGainDb)) {
    return std::nullopt;
  }
  const PlanParams grids = params_of(plan);
  size_t worst = 0;
  int64_t clipped = 0;
  for (size_t i = 0; i < plan.tensors.size(); ++i) {
    worst = overshoot(plan, grids, i) > overshoot(plan, grids, worst) ? i : worst;
    clipped += overshoot(plan, grids, i) > 1 ? 1 : 0;
  }
  const Quantizer place =
      quantizer_of(plan.graph(), plan.layout().tensors[worst].root, plan.tensors[worst].bits);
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
          readable(peak / overshoot(plan, grids, worst)), describe_db(db)),
      .remedy = "Add 128 to calibrationOption in the import config.",
      .sample = workspace.samples().load(score.sample).origin,
      .nodes = {place.node}};
}

}  // namespace plumb::tidl
