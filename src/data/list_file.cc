#include "data/list_file.h"

#include <algorithm>
#include <optional>

#include "data/paths.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"
#include "support/unicode.h"

namespace plumb {
namespace {

constexpr size_t kLongestLine = 8192;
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

/// A spreadsheet's column titles, such as "file,label". A path would have a dot or a slash.
bool is_heading(std::string_view line, const std::string& list) {
  const std::string extension = extension_of(list);
  return (extension == ".csv" || extension == ".tsv") &&
         line.find_first_of("./\\") == std::string_view::npos && !resolve(line, folder_of(list));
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
  for (size_t end = line.size(); end != 0 && end != std::string_view::npos;
       end = line.find_last_of(kSeparators, end - 1)) {
    readings.push_back({std::string(line.substr(0, end)), label_in(line.substr(end))});
  }
  return readings;
}

void for_each_list_line(const std::string& path, Notes& notes,
                        const std::function<void(std::string_view)>& visit) {
  const std::string text = decoded(MappedFile(path).text());
  size_t number = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    const std::string_view line = trimmed(rest.substr(0, end));
    rest.remove_prefix(std::min(end + (rest.substr(end, 2) == "\r\n" ? 2 : 1), rest.size()));
    ++number;
    if (number == 1 && line.size() <= kLongestLine && is_heading(line, path)) {
      notes.add(fmt::format("the first line of {} was taken as a heading", path));
    } else if (!is_blank_or_comment(line)) {
      within(fmt::format("{}, line {}", path, number), [&] {
        require_text(line);
        visit(line);
      });
    }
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
