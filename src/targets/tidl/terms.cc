#include "targets/tidl/terms.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "support/text.h"
#include "targets/tidl/option_keys.h"

namespace plumb::tidl {

Terms terms_of(const Settings& config) {
  return config.options
             ? Terms{kFoldKey, kWideFeaturesKey, kWideWeightsKey}
             : Terms{"foldPreBnConv2D", "outputFeature16bitNamesList", "params16bitNamesList"};
}

std::optional<unsigned> flags_with(const Settings& config, CalibrationFlag flag) {
  if (!config.options) {
    return config.calibration_flags | flag;
  }
  if (flag == kTrueExtremes) {
    return kExtremesFlags;
  }
  if (config.style == kAsymmetric && flag != kBiasCalibration) {
    return std::nullopt;
  }
  return (config.calibration_flags & ~kTrueExtremes) | flag;
}

std::string options_for(const Settings& config, CalibrationFlag flag) {
  const auto* found = std::find_if(kFlagKeys.begin(), kFlagKeys.end(),
                                   [&](const FlagKey& each) { return each.flag == flag; });
  if (found == kFlagKeys.end()) {
    return fmt::format("{} = 2", kLevelKey);
  }
  std::vector<std::string> changes = {fmt::format("{} = 9", kLevelKey),
                                      fmt::format("{} = 1", found->key)};
  if (!flags_with(config, flag)) {
    changes.push_back(fmt::format("{} = 0", kScaleTypeKey));
  }
  return listed(changes);
}

std::string how_to_add(const Settings& config, CalibrationFlag flag) {
  return config.options ? "set " + options_for(config, flag)
                        : fmt::format("add {} to calibrationOption", static_cast<unsigned>(flag));
}

}  // namespace plumb::tidl
