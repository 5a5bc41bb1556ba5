#pragma once

#include <optional>
#include <span>
#include <string>

namespace plumb {

/// The entry of `known` of which `word` may be a misspelling.
std::optional<std::string> nearest_spelling(const std::string& word,
                                            std::span<const std::string> known);

}  // namespace plumb
