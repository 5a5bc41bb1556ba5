#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace plumb {

/// The number that is the whole of `text`, in any locale. Nothing if it is not one, or does not
/// fit.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const char* const end = text.data() + text.size();
  const std::from_chars_result result = std::from_chars(text.data(), end, number);
  return result.ec == std::errc() && result.ptr == end ? std::optional(number) : std::nullopt;
}

}  // namespace plumb
