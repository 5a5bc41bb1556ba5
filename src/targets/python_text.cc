#include "targets/python_text.h"

#include <fmt/core.h>

#include <vector>

#include "support/printable.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Python's literals and patterns both read the escapes that `printable` writes.
std::string with_backslashes(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char letter : text) {
    if (special.find(letter) != std::string_view::npos) {
      escaped += '\\';
    }
    escaped += letter;
  }
  return printable(escaped);
}

}  // namespace

std::string python_list(std::span<const std::string> texts) {
  std::vector<std::string> literals;
  for (const std::string& text : texts) {
    literals.push_back(fmt::format(R"("{}")", with_backslashes(text, R"(\")")));
  }
  return fmt::format("[{}]", join(literals, ", "));
}

std::string python_pattern(std::string_view name) {
  return fmt::format("^{}$", with_backslashes(name, R"(\.^$*+?{}[]|())"));
}

}  // namespace plumb
