#pragma once

#include <optional>
#include <span>
#include <string>

namespace plumb {

/// The one of `known` for which `word` may be a slip of the hand.
std::optional<std::string> nearest_spelling(const std::string& word,
                                            std::span<const std::string> known);

}  // namespace plumb
