#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace plumb {

/// Fails if the text would reach 2 GiB.
std::string to_base64(std::span<const uint8_t> bytes);

/// Nothing if `text` is not base64. Fails from 2 GiB on.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace plumb
