#include "formats/tidl/config_text.h"

#include <algorithm>
#include <array>

#include "support/text.h"
#include "support/unicode.h"

namespace plumb::tidl {
namespace {

constexpr std::array<std::string_view, 6> kTellingKeys = {
    "inputnetfile", "outputnetfile", "netbinfile", "ioconfigfile", "indata", "infileformat"};

std::string_view without_comment(std::string_view line) {
  bool is_quoted = false;
  for (size_t i = 0; i < line.size(); ++i) {
    is_quoted = is_quoted != (line[i] == '"');
    if (line[i] == '#' && !is_quoted) {
      return line.substr(0, i);
    }
  }
  return line;
}

std::string_view unquoted(std::string_view value) {
  const bool is_quoted = value.starts_with('"') && value.find('"', 1) == value.size() - 1;
  return is_quoted ? value.substr(1, value.size() - 2) : value;
}

ConfigLine read_line(std::string_view line, size_t number) {
  const size_t equals = line.find('=');
  if (equals == std::string_view::npos) {
    return {number, std::string(line.substr(0, line.find_first_of(" \t:")))};
  }
  const std::string_view before = line.substr(0, equals);
  const std::string_view after = line.substr(equals + 1);
  const bool is_spaced = trimmed(before) != before && (after.empty() || trimmed(after) != after);
  return {number, std::string(trimmed(before)), std::string(unquoted(trimmed(after))), is_spaced};
}

}  // namespace

std::vector<ConfigLine> parse_config(std::string_view bytes) {
  const std::string text = decoded(bytes);
  std::vector<ConfigLine> lines;
  size_t number = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    const std::string_view line = trimmed(without_comment(rest.substr(0, end)));
    rest.remove_prefix(std::min(end + (rest.substr(end, 2) == "\r\n" ? 2 : 1), rest.size()));
    ++number;
    if (!line.empty()) {
      lines.push_back(read_line(line, number));
    }
  }
  return lines;
}

bool is_config(std::string_view bytes) {
  if (bytes.size() > kLargestConfigBytes || decoded(bytes).find('\0') != std::string::npos) {
    return false;
  }
  const std::vector<ConfigLine> lines = parse_config(bytes);
  return std::any_of(lines.begin(), lines.end(), [](const ConfigLine& line) {
    return !line.value.empty() &&
           std::count(kTellingKeys.begin(), kTellingKeys.end(), lowercase(line.key)) > 0;
  });
}

std::vector<std::string> split_list(std::string_view value) {
  constexpr std::string_view kSeparators = " \t,\"";
  std::vector<std::string> items;
  for (size_t start = value.find_first_not_of(kSeparators); start != std::string_view::npos;) {
    const size_t end = std::min(value.find_first_of(kSeparators, start), value.size());
    items.emplace_back(value.substr(start, end - start));
    start = value.find_first_not_of(kSeparators, end);
  }
  return items;
}

}  // namespace plumb::tidl
