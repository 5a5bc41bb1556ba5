#pragma once

#include <span>

#include "quantize/scheme.h"

namespace plumb::tidl {

/// A flag of calibrationOption that costs nothing when the network runs.
struct FreeRemedy {
  CalibrationFlag flag;
  std::string_view description;
};

/// In the order in which they are worth trying.
std::span<const FreeRemedy> free_remedies();

/// The scheme of the same config with that flag added. Nothing, if it would be no different.
std::optional<Scheme> with_flag(Scheme scheme, CalibrationFlag flag);

}  // namespace plumb::tidl
