#pragma once

#include <optional>
#include <span>

#include "buffers/explanation.h"
#include "compare/finding.h"

namespace plumb::buffers {

/// Describes where the differences lie, if they are confined to a region such as a slice, a border
/// or the tail.
std::optional<Finding> locate_differences(const Target& target, std::span<const float> actual);

}  // namespace plumb::buffers
