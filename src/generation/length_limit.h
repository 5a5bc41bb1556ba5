#pragma once

#include <optional>
#include <string>

#include "generation/length_probe.h"

namespace plumb {

/// The most tokens for which a model has positions.
struct LengthLimit {
  int64_t tokens = 0;
  std::string node;  ///< The one whose table ends there, described for a message.
};

/// Nothing for a model that works out its positions, and so runs at any length.
std::optional<LengthLimit> find_length_limit(const LengthProbe& probe);

}  // namespace plumb
