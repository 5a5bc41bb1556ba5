#include "support/text.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <cmath>

namespace plumb {

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) {
    text += i == 0 ? "" : separator;
    text += parts[i];
  }
  return text;
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  for (size_t start = text.find_first_not_of(separators); start != std::string_view::npos;) {
    const size_t end = text.find_first_of(separators, start);
    parts.emplace_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return parts;
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = text.find(from); !from.empty() && at != std::string_view::npos;
       at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kWhiteSpace = " \t\r\n\f\v";
  text.remove_prefix(std::min(text.find_first_not_of(kWhiteSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kWhiteSpace) + 1);
}

std::string listed(std::span<const std::string> items, size_t most) {
  if (items.size() > most) {
    return fmt::format("{} and {} more", join(items.first(most), ", "), items.size() - most);
  }
  if (items.size() < 2) {
    return join(items, "");
  }
  return fmt::format("{} and {}", join(items.first(items.size() - 1), ", "), items.back());
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(count), noun, count == 1 ? "" : "s");
}

std::string with_commas(int64_t number) {
  std::string digits = std::to_string(number);
  const size_t sign = number < 0 ? 1 : 0;
  for (size_t end = digits.size(); end > sign + 3; end -= 3) {
    digits.insert(end - 3, ",");
  }
  return digits;
}

std::string readable(double number) {
  if (std::isnan(number)) {
    return "NaN";
  }
  const double magnitude = std::abs(number);
  if (magnitude >= 999.5 && magnitude < 1e8) {
    return with_commas(std::llround(number));
  }
  return fmt::format("{:.3g}", number);
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return lower;
}

std::string shell_word(std::string_view word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-./=:,+@%").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) {
    return std::string(word);
  }
  std::string quoted = "'";
  for (const char letter : word) {
    quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  }
  return quoted + "'";
}

bool glob_matches(std::string_view pattern, std::string_view text) {
  // Names such as a[0] are common, so brackets and backslashes are escaped to match literally.
  const std::string escaped = replaced(replaced(pattern, "\\", "\\\\"), "[", "\\[");
  return ::fnmatch(escaped.c_str(), std::string(text).c_str(), 0) == 0;
}

}  // namespace plumb
