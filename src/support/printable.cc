#include "support/printable.h"

#include <fmt/core.h>

#include <algorithm>

namespace plumb {
namespace {

struct Character {
  char32_t code = 0;
  size_t length = 0;  // 0 where the bytes are not UTF-8
};

Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) {
    return {lead, 1};
  }
  const size_t length = lead >= 0xF0 ? 4 : (lead >= 0xE0 ? 3 : 2);
  if (lead < 0xC2 || lead > 0xF4 || length > text.size()) {
    return {};
  }
  char32_t code = lead & (0x7FU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    const auto bits = static_cast<unsigned char>(byte);
    if ((bits & 0xC0U) != 0x80U) {
      return {};
    }
    code = (code << 6U) | (bits & 0x3FU);
  }
  const bool is_overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  return is_overlong || is_surrogate || code > 0x10FFFF ? Character{} : Character{code, length};
}

bool is_control(char32_t code) {
  const bool reorders_text =
      (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || reorders_text;
}

/// East Asian scripts and emoji take two columns.
bool is_wide(char32_t code) {
  return (code >= 0x2E80 && code <= 0xD7A3) || (code >= 0xFF01 && code <= 0xFF60) ||
         (code >= 0x1F300 && code <= 0x3FFFD);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const Character character = first_character(text);
    if (character.length == 0) {
      safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    } else if (!is_control(character.code)) {
      safe += text.substr(0, character.length);
    } else if (character.length == 1) {
      safe += fmt::format("\\x{:02x}", static_cast<uint32_t>(character.code));
    } else {
      safe += fmt::format("\\u{:04x}", static_cast<uint32_t>(character.code));
    }
    text.remove_prefix(std::max<size_t>(character.length, 1));
  }
  return safe;
}

size_t columns_of(std::string_view text) {
  size_t columns = 0;
  while (!text.empty()) {
    const Character character = first_character(text);
    columns += is_wide(character.code) ? 2 : 1;
    text.remove_prefix(character.length);
  }
  return columns;
}

}  // namespace plumb
