#pragma once

#include <optional>
#include <string>

#include "quantize/plan.h"
#include "support/json.h"

namespace plumb::tidl {

/// What the scheme has that no dictionary of options can ask for, such as "12-bit weights".
std::optional<std::string> beyond_options(const Scheme& scheme);

/// The dictionary for a plan whose scheme is not beyond one. If the user gave one, this is theirs
/// with the plan's settings.
Json options_of(const IntegerPlan& plan);

}  // namespace plumb::tidl
