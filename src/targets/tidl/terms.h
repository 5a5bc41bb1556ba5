#pragma once

// Advice must be something that the user's import config, or their dictionary, can say.

#include <optional>
#include <string>
#include <string_view>

#include "targets/tidl/settings.h"

namespace plumb::tidl {

/// Keys, as the user's kind of settings spells them.
struct Terms {
  std::string_view fold;
  std::string_view wide_features;
  std::string_view wide_weights;
};

Terms terms_of(const Settings& config);

/// The calibration flags once `flag` is turned on, or nothing if it cannot be. A dictionary has the
/// true extremes only as a level of their own, so they and the other flags displace each other.
std::optional<unsigned> flags_with(const Settings& config, CalibrationFlag flag);

/// What a dictionary needs for the flag, such as "accuracy_level = 2".
std::string options_for(const Settings& config, CalibrationFlag flag);

/// Part of a sentence, such as "add 128 to calibrationOption".
std::string how_to_add(const Settings& config, CalibrationFlag flag);

}  // namespace plumb::tidl
