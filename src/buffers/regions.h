#pragma once

#include <optional>
#include <span>

#include "buffers/explanation.h"
#include "compare/finding.h"

namespace plumb::buffers {

/// Where the differences lie, if they keep to a part of the tensor that can be named.
std::optional<Finding> locate_differences(const Target& target, std::span<const float> actual);

}  // namespace plumb::buffers
