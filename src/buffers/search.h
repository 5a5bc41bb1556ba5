#pragma once

#include <optional>

#include "buffers/explanation.h"

namespace plumb::buffers {

/// The simplest combination of element type, layout and scaling that fits the data, if any does.
/// The fit need not be exact. Without `allow_padding`, only readings with exactly the target's
/// number of elements are tried.
std::optional<Explanation> find_explanation(const Target& target, const DumpedTensor& actual,
                                            bool allow_padding = true);

}  // namespace plumb::buffers
