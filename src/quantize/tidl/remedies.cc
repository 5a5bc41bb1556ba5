#include "quantize/tidl/remedies.h"

#include <fmt/core.h>

#include <array>

#include "quantize/causes/sensitivity.h"
#include "quantize/lower.h"
#include "support/text.h"

namespace plumb::tidl {
namespace {

constexpr std::array<FreeRemedy, 6> kFreeRemedies = {{
    {kTrueExtremes, "ranges from the extremes of all frames, and not from their mean"},
    {kDepthwiseByChannel, "a scale for each channel of depthwise weights"},
    {kHistogramRanges, "ranges from histograms, without their tails"},
    {kWeightClipping, "clipping of the largest weights"},
    {kBiasMaySaturate, "biases may saturate, so that they do not coarsen the weights"},
    {kBiasCalibration, "bias calibration"},
}};

/// A smaller gain may be luck, which happens to tip the verdict.
constexpr double kTellingGainDb = 3;

/// How many times a tensor's calibration data is as large as its grid.
double overshoot(const IntegerPlan& plan, const Grids& grids, size_t tensor) {
  const IntegerGrid& grid = grids.tensors[tensor];
  return plan.tensors[tensor].bits == kFloatBits
             ? 0
             : plan.source->statistics[tensor].range.peak() / std::max(-grid.low(), grid.high());
}

}  // namespace

std::span<const FreeRemedy> free_remedies() {
  return kFreeRemedies;
}

std::optional<Scheme> with_flag(Scheme scheme, CalibrationFlag flag) {
  if (!scheme.config || scheme.config->has(flag)) {
    return std::nullopt;
  }
  const bool is_about_ranges = flag == kTrueExtremes || flag == kHistogramRanges;
  const Calibration before = scheme.calibration;
  const bool is_configs_own = before == calibration_of(*scheme.config);
  scheme.config->calibration_flags |= flag;
  scheme.calibration = is_configs_own ? calibration_of(*scheme.config) : before;
  if (is_about_ranges && scheme.calibration == before) {
    return std::nullopt;
  }
  return scheme;
}

std::optional<Finding> explain_mean_ranges(const IntegerPlan& plan, Judge& judge,
                                           const Score& score, double goal_db) {
  const std::optional<Scheme> scheme = with_flag(plan.scheme, kTrueExtremes);
  if (!scheme || plan.scheme.calibration != Calibration::MeanExtremes) {
    return std::nullopt;
  }
  const Laboratory& laboratory = judge.laboratory();
  const Graph unclipped = lower(make_integer_plan(plan.source, *scheme));
  const double db = judge.examine(unclipped, laboratory.all_samples()).score().db;
  if (db < std::max(goal_db, score.db + kTellingGainDb)) {
    return std::nullopt;
  }
  const Grids grids = grids_of(plan);
  size_t worst = 0;
  int64_t clipped = 0;
  for (size_t i = 0; i < plan.tensors.size(); ++i) {
    worst = overshoot(plan, grids, i) > overshoot(plan, grids, worst) ? i : worst;
    clipped += overshoot(plan, grids, i) > 1 ? 1 : 0;
  }
  const Rounding place =
      rounding_of(plan.graph(), plan.layout().tensors[worst].root, plan.tensors[worst].bits);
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
      .sample = laboratory.samples().load(score.sample).origin,
      .nodes = {place.node}};
}

}  // namespace plumb::tidl
