#include "data/list_file.h"

#include <algorithm>
#include <optional>
#include <span>

#include "data/list_table.h"
#include "data/paths.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"
#include "support/unicode.h"

namespace plumb {
namespace {

constexpr size_t kLongestLine = 8192;
constexpr size_t kMostWordsInPath = 40;
constexpr size_t kLongestTitle = 10;  // in lines, down to the heading
constexpr std::string_view kSeparators = " \t,;|";

std::string label_in(std::string_view rest) {
  rest.remove_prefix(std::min(rest.find_first_not_of(kSeparators), rest.size()));
  return std::string(rest);
}

std::optional<ListedFile> resolve(std::string_view line, const std::string& folder) {
  for (const ListedFile& reading : readings_of(line)) {
    std::string forward = reading.path;
    std::replace(forward.begin(), forward.end(), '\\', '/');
    for (const std::string& spelling : {reading.path, forward, from_latin1(forward)}) {
      const std::string path = join_path(folder, spelling);
      // A folder whose name is only the first word of a missing file's is not what was meant.
      const bool may_be_folder = reading.label.find_first_of("./") == std::string::npos;
      if (!spelling.empty() && (is_file(path) || (may_be_folder && is_folder(path)))) {
        return ListedFile{path, reading.label};
      }
    }
  }
  return std::nullopt;
}

bool is_blank_or_comment(std::string_view line) {
  return line.find_first_not_of(kSeparators) == std::string_view::npos || line.starts_with('#');
}

struct NumberedLine {
  size_t number = 0;
  std::string_view text;
};

std::vector<NumberedLine> lines_with_content(std::string_view text) {
  std::vector<NumberedLine> lines;
  for (size_t number = 1; !text.empty(); ++number) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    if (const std::string_view line = trimmed(text.substr(0, end)); !is_blank_or_comment(line)) {
      lines.push_back({number, line});
    }
    text.remove_prefix(std::min(end + (text.substr(end, 2) == "\r\n" ? 2 : 1), text.size()));
  }
  return lines;
}

/// Whether it has a file's extension, or a number as its last column.
bool has_path_or_number(std::string_view line) {
  const size_t dot = line.rfind('.');
  const std::string_view last = line.substr(line.find_last_of(kSeparators) + 1);
  return (dot < line.size() - 1 && line[dot + 1] != ' ') ||
         (!last.empty() && last.find_first_not_of("0123456789") == std::string_view::npos);
}

struct Heading {
  size_t line_count = 0;  ///< With any title above it.
  std::optional<ListTable> table;
};

/// Titles that plumb does not know are told by being unlike the next line, since taking the first
/// of some class names for a heading would shift them all.
Heading find_heading(std::span<const NumberedLine> lines, const std::string& list) {
  const std::string extension = extension_of(list);
  if (lines.empty() || (extension != ".csv" && extension != ".tsv")) {
    return {};
  }
  const auto may_be_heading = [&](std::string_view line) {
    return line.size() <= kLongestLine && !resolve(line, folder_of(list));
  };
  for (size_t i = 0; i < std::min(lines.size(), kLongestTitle) && may_be_heading(lines[i].text);
       ++i) {
    if (const std::optional<ListTable> table = ListTable::from_heading(lines[i].text)) {
      return {i + 1, table};
    }
  }
  const std::string_view first = lines.front().text;
  const bool is_unlike_next =
      lines.size() > 1 && has_path_or_number(lines[1].text) && !has_path_or_number(first);
  return {(has_label_title(first) || is_unlike_next) && may_be_heading(first) ? 1U : 0U};
}

void require_text(std::string_view line) {
  if (line.size() > kLongestLine || line.find('\0') != std::string_view::npos) {
    fail(ErrorKind::Malformed, "expected a path, found binary data or more than {}",
         counted(kLongestLine, "byte"));
  }
}

ListedFile read_line(std::string_view line, const std::string& list, Notes& notes) {
  if (const std::optional<ListedFile> file = resolve(line, folder_of(list))) {
    return *file;
  }
  if (const std::optional<ListedFile> file = resolve(line, "")) {
    notes.add(fmt::format("paths in {} were found from the current folder, not the list's", list));
    return *file;
  }
  fail(ErrorKind::Io,
       "there is no file '{}'; each line is a path, relative to the list, or a comment that starts "
       "with #",
       line.substr(0, 200));
}

}  // namespace

std::vector<ListedFile> readings_of(std::string_view line) {
  std::vector<ListedFile> readings;
  if (line.starts_with('"') || line.starts_with('\'')) {
    if (const size_t close = line.find(line.front(), 1); close != std::string_view::npos) {
      readings.push_back(
          {std::string(line.substr(1, close - 1)), label_in(line.substr(close + 1))});
    }
  }
  // Each reading is a copy of the line, so they must be few.
  std::vector<size_t> ends;
  for (size_t end = line.find_first_of(kSeparators, 1);
       end != std::string_view::npos && ends.size() < kMostWordsInPath;
       end = line.find_first_of(kSeparators, end + 1)) {
    ends.push_back(end);
  }
  ends.push_back(line.size());
  for (auto end = ends.rbegin(); end != ends.rend(); ++end) {
    readings.push_back({std::string(line.substr(0, *end)), label_in(line.substr(*end))});
  }
  return readings;
}

void for_each_list_line(const std::string& path, Notes& notes,
                        const std::function<void(std::string_view)>& visit) {
  const std::string text = decoded(MappedFile(path).text());
  const std::vector<NumberedLine> lines = lines_with_content(text);
  const Heading heading = find_heading(lines, path);
  if (heading.line_count > 0) {
    notes.add(fmt::format("line {} of {} was taken as a heading",
                          lines[heading.line_count - 1].number, path));
  }
  for (const NumberedLine& line : std::span(lines).subspan(heading.line_count)) {
    within(fmt::format("{}, line {}", path, line.number), [&] {
      require_text(line.text);
      visit(heading.table ? heading.table->plain_line(line.text) : std::string(line.text));
    });
  }
}

std::vector<ListedFile> read_list_file(const std::string& path, Notes& notes) {
  std::vector<ListedFile> files;
  for_each_list_line(path, notes,
                     [&](std::string_view line) { files.push_back(read_line(line, path, notes)); });
  if (files.empty()) {
    fail(ErrorKind::Usage, "{} lists no files; expected one path a line", path);
  }
  return files;
}

}  // namespace plumb
