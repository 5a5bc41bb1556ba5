#include "targets/tidl/write_options.h"

#include <fmt/core.h>

#include <vector>

#include "support/text.h"
#include "targets/tidl/option_keys.h"
#include "targets/tidl/scheme.h"
#include "targets/tidl/wide_layers.h"

namespace plumb::tidl {
namespace {

AccuracyLevel level_for(unsigned flags, bool is_symmetric) {
  if (flags == kExtremesFlags) {
    return kExtremesLevel;
  }
  if (!is_symmetric || flags == kUsualFlags) {
    return kUsualLevel;
  }
  return flags == kSimpleFlags ? kSimpleLevel : kCustomLevel;
}

void set_calibration(Json& dict, const Settings& config, bool is_symmetric) {
  const AccuracyLevel level = level_for(config.calibration_flags, is_symmetric);
  dict[kLevelKey] = level;
  for (const auto& [flag, key] : kFlagKeys) {
    if (level == kCustomLevel || (!is_symmetric && flag == kBiasCalibration)) {
      dict[key] = config.has(flag) ? 1 : 0;
    }
  }
}

/// Names that match nothing are kept, since they may be of layers that were cut off for this job.
void set_names(Json& dict, const char* key, std::vector<std::string> names,
               const std::vector<std::string>& unmatched) {
  names.insert(names.end(), unmatched.begin(), unmatched.end());
  if (!names.empty() || dict.contains(key)) {
    dict[key] = join(names, ", ");
  }
}

}  // namespace

std::optional<std::string> beyond_options(const Scheme& scheme) {
  if (scheme.weight_bits != scheme.activation_bits || scheme.weight_bits % 8 != 0) {
    return fmt::format("{}-bit weights with {}-bit features", scheme.weight_bits,
                       scheme.activation_bits);
  }
  if (!scheme.symmetric && (scheme.power_of_two || !scheme.per_channel)) {
    return "asymmetric activations with per-tensor weights or power-of-two scales";
  }
  const std::optional<Settings>& config = config_of(scheme);
  if (!config) {
    return std::nullopt;
  }
  const unsigned flags = config->calibration_flags;
  const unsigned of_keys =
      scheme.symmetric ? kUsualFlags | kDepthwiseByChannel | kBiasMaySaturate : kBiasCalibration;
  if (scheme.calibration != calibration_of(*config) ||
      (flags != kExtremesFlags && (flags & ~of_keys) != 0)) {
    return "that way of calibrating";
  }
  return std::nullopt;
}

Json options_of(const IntegerPlan& plan) {
  const Scheme& scheme = plan.scheme;
  const std::optional<Settings>& config = config_of(scheme);
  Json dict = config && config->options ? *config->options : Json::object();
  const ScaleType symmetric_type = scheme.power_of_two ? kPowerOfTwoType : kFreeType;
  dict[kTensorBitsKey] = scheme.weight_bits;
  if (config) {
    set_calibration(dict, *config, scheme.symmetric);
  }
  dict[kScaleTypeKey] = scheme.symmetric ? symmetric_type : kAsymmetricType;
  // Without a config, nothing was folded, which is not TIDL's default.
  dict[kFoldKey] = config ? config->fold : 0;
  const WideNames wide = wide_names(plan);
  const WideNames unmatched = unmatched_names(plan);
  set_names(dict, kWideFeaturesKey, wide.features, unmatched.features);
  set_names(dict, kWideWeightsKey, wide.weights, unmatched.weights);
  return dict;
}

}  // namespace plumb::tidl
