#include "support/unicode.h"

#include "support/text.h"

namespace plumb {
namespace {

constexpr std::string_view kMark = "\xEF\xBB\xBF";

void append_utf8(std::string& text, char32_t code) {
  const auto put = [&](char32_t byte) { text += static_cast<char>(byte); };
  if (code < 0x80) {
    put(code);
    return;
  }
  const unsigned trailing = code < 0x800 ? 1 : (code < 0x10000 ? 2 : 3);
  put((0xFF80U >> trailing) | (code >> (6 * trailing)));
  for (unsigned left = trailing; left > 0; --left) {
    put(0x80U | ((code >> (6 * (left - 1))) & 0x3FU));
  }
}

std::string from_utf16(std::string_view bytes, bool is_big_endian) {
  const auto unit = [&](size_t at) -> char32_t {
    const auto first = static_cast<unsigned char>(bytes[at]);
    const auto second = static_cast<unsigned char>(bytes[at + 1]);
    return is_big_endian ? first * 256U + second : second * 256U + first;
  };
  std::string text;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if (code >= 0xD800 && code < 0xDC00 && at + 3 < bytes.size()) {
      at += 2;
      code = 0x10000 + ((code & 0x3FFU) << 10U) + (unit(at) & 0x3FFU);
    }
    append_utf8(text, code);
  }
  return text;
}

}  // namespace

// Windows PowerShell's `>` writes UTF-16. Without a mark, it shows in the zero half of a letter.
std::string decoded(std::string_view bytes) {
  if (bytes.size() >= 2 && (bytes.starts_with("\xFE\xFF") || bytes[0] == '\0')) {
    return replaced(from_utf16(bytes, true), kMark, "");
  }
  if (bytes.size() >= 2 && (bytes.starts_with("\xFF\xFE") || bytes[1] == '\0')) {
    return replaced(from_utf16(bytes, false), kMark, "");
  }
  return replaced(bytes, kMark, "");
}

std::string from_latin1(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    append_utf8(text, static_cast<unsigned char>(byte));
  }
  return text;
}

}  // namespace plumb
