#include "targets/tidl/config_text.h"

#include <algorithm>
#include <array>

#include "formats/text_file.h"
#include "support/text.h"

namespace plumb::tidl {
namespace {

constexpr std::array<std::string_view, 6> kFileKeys = {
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
  std::vector<ConfigLine> lines;
  for (const TextLine& line : decode_lines(bytes)) {
    if (const std::string_view text = trimmed(without_comment(line.text)); !text.empty()) {
      lines.push_back(read_line(text, line.number));
    }
  }
  return lines;
}

bool is_config(std::string_view bytes) {
  if (bytes.size() > kLargestConfigBytes || decode_text(bytes).find('\0') != std::string::npos) {
    return false;
  }
  const std::vector<ConfigLine> lines = parse_config(bytes);
  return std::any_of(lines.begin(), lines.end(), [](const ConfigLine& line) {
    return !line.value.empty() &&
           std::count(kFileKeys.begin(), kFileKeys.end(), lowercase(line.key)) > 0;
  });
}

std::vector<std::string> split_list(std::string_view value) {
  return split(value, " \t,\"");
}

}  // namespace plumb::tidl
