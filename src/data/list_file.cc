#include "data/list_file.h"

#include <algorithm>
#include <array>
#include <optional>

#include "data/paths.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kLongestLine = 8192;
constexpr std::string_view kSeparators = " \t,;|";

// With the no-break space, DOS's end of file, and the byte order mark, which lists that were joined
// have in the middle.
constexpr std::array<std::string_view, 5> kBlanks = {" ", "\t", "\xC2\xA0", "\x1A", "\xEF\xBB\xBF"};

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

/// Windows PowerShell's `>` writes UTF-16. Without a mark, it shows in the zero half of a letter.
std::string decoded(std::string_view bytes) {
  if (bytes.size() >= 2 && (bytes.starts_with("\xFE\xFF") || bytes[0] == '\0')) {
    return from_utf16(bytes, true);
  }
  if (bytes.size() >= 2 && (bytes.starts_with("\xFF\xFE") || bytes[1] == '\0')) {
    return from_utf16(bytes, false);
  }
  return std::string(bytes);
}

std::string from_latin1(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    append_utf8(text, static_cast<unsigned char>(byte));
  }
  return text;
}

std::string_view trimmed(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view blank : kBlanks) {
      text.remove_prefix(text.starts_with(blank) ? blank.size() : 0);
      text.remove_suffix(text.ends_with(blank) ? blank.size() : 0);
    }
  }
  return text;
}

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
