#include "quantize/tidl/remedies.h"

#include <array>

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

}  // namespace plumb::tidl
