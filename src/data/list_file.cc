#include "data/list_file.h"

#include <algorithm>
#include <cctype>
#include <optional>

#include "data/csv_row.h"
#include "data/paths.h"
#include "formats/text_file.h"
#include "support/error.h"
#include "support/files.h"
#include "support/parse_number.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kLongestLine = 8192;
constexpr size_t kLongestQuotedPath = 200;
constexpr std::string_view kSeparators = " \t,;|";

// In order of preference, since a table may have several.
constexpr std::string_view kPathTitles = "path filepath imagepath file filename image imageid";
constexpr std::string_view kLabelTitles = "label classid class classname target category name";

/// Whether it ends like "a.png" or "a.jp2", and unlike "v1.2".
bool ends_in_extension(std::string_view text) {
  const auto dot = std::find_if_not(text.rbegin(), text.rend(),
                                    [](unsigned char c) { return std::isalnum(c) != 0; });
  return dot != text.rend() && dot != text.rbegin() && *dot == '.' &&
         std::isalpha(static_cast<unsigned char>(*dot.base())) != 0;
}

size_t unquoted_path_length(std::string_view line) {
  for (size_t end = 0; end < line.size();) {
    end = std::min(line.find_first_of(kSeparators, end + 1), line.size());
    if (ends_in_extension(line.substr(0, end))) {
      return end;
    }
  }
  if (const size_t end = line.find_first_of("\t,;|"); end != std::string_view::npos) {
    return end;
  }
  const size_t space = line.rfind(' ');
  const bool ends_in_number =
      space != std::string_view::npos && parse_number<double>(line.substr(space + 1));
  return ends_in_number ? space : line.size();
}

ListedFile parse_plain_line(std::string_view line) {
  const size_t close = line.starts_with('"') || line.starts_with('\'') ? line.find(line.front(), 1)
                                                                       : std::string_view::npos;
  const bool is_quoted = close != std::string_view::npos;
  const size_t end = is_quoted ? close + 1 : unquoted_path_length(line);
  const size_t label = std::min(line.find_first_not_of(kSeparators, end), line.size());
  return {std::string(is_quoted ? line.substr(1, close - 1) : trimmed(line.substr(0, end))),
          std::string(line.substr(label))};
}

/// Case, spaces, dashes and underscores do not count: "File Name" is "filename".
std::optional<size_t> find_column(const std::vector<std::string>& heading,
                                  std::string_view titles) {
  for (const std::string& title : split(titles, " ")) {
    for (size_t i = 0; i < heading.size(); ++i) {
      if (join(split(lowercase(heading[i]), " _-"), "") == title) {
        return i;
      }
    }
  }
  return std::nullopt;
}

/// Excel's is a semicolon in many countries, and a tab in its Unicode files.
char delimiter_of(std::string_view first_row) {
  const size_t start = first_row.starts_with('"') ? first_row.find('"', 1) : 0;
  const size_t first = first_row.find_first_of(",;\t", start);
  return first == std::string_view::npos ? ',' : first_row[first];
}

/// The layout of a .csv or .tsv file, which its first row settles.
class Columns {
 public:
  Columns(std::string_view first_row, char delimiter) : delimiter_(delimiter) {
    const std::vector<std::string> cells = parse_csv_row(first_row, delimiter);
    count_ = cells.size();
    // Alone on its row, "image" or "file" may be the name of a class.
    const std::optional<size_t> path = count_ > 1 ? find_column(cells, kPathTitles) : std::nullopt;
    const std::optional<size_t> label = find_column(cells, kLabelTitles);
    has_heading_ = (path || label) && std::none_of(cells.begin(), cells.end(), ends_in_extension);
    if (has_heading_) {
      // With two columns, recognizing one title identifies both.
      const auto other = [&](size_t column) { return count_ == 2 ? 1 - column : count_; };
      path_ = path ? *path : other(label.value_or(0));
      label_ = label.value_or(other(path_));
    }
  }

  bool has_heading() const { return has_heading_; }

  ListedFile parse(std::string_view row) const {
    const std::vector<std::string> cells = parse_csv_row(row, delimiter_);
    if (cells.size() != count_) {
      fail(ErrorKind::Malformed,
           "it has {}, but the first row has {}; put no title above the table, and quote a cell "
           "that holds a separator",
           counted(std::ssize(cells), "cell"), count_);
    }
    if (path_ == count_) {
      fail(ErrorKind::Malformed, "no column of the heading is titled file, path or image");
    }
    return {cells[path_], label_ < count_ ? cells[label_] : ""};
  }

 private:
  char delimiter_;
  bool has_heading_ = false;
  size_t count_ = 0;
  size_t path_ = 0;  // these two are `count_` if there is no such column
  size_t label_ = 1;
};

class ListReader {
 public:
  ListReader(const std::string& path, Notes& notes)
      : path_(path), lines_(decode_lines(MappedFile(path).text())) {
    std::erase_if(lines_, [](const TextLine& line) {
      return trimmed(line.text).starts_with('#') || line.text.starts_with("sep=") ||
             line.text.find_first_not_of(kSeparators) == std::string::npos;
    });
    for_each(require_text);
    const std::string extension = extension_of(path);
    if (lines_.empty() || (extension != ".csv" && extension != ".tsv")) {
      return;
    }
    const TextLine& first = lines_.front();
    const char delimiter = extension == ".tsv" ? '\t' : delimiter_of(first.text);
    columns_ = within(place_of(first), [&] { return Columns(first.text, delimiter); });
    if (columns_->has_heading()) {
      notes.add(fmt::format("line {} of {} was taken as a heading", first.number, path));
      lines_.erase(lines_.begin());
    }
  }

  void for_each(const std::function<void(std::string_view)>& visit) const {
    for (const TextLine& line : lines_) {
      within(place_of(line), [&] { visit(line.text); });
    }
  }

  ListedFile parse(std::string_view line) const {
    ListedFile entry = columns_ ? columns_->parse(line) : parse_plain_line(trimmed(line));
    entry.path = replaced(entry.path, "\\", "/");
    return entry;
  }

 private:
  static void require_text(std::string_view line) {
    if (line.find('\0') != std::string_view::npos) {
      fail(ErrorKind::Malformed,
           "found binary data, or UTF-16 without a byte order mark; save the list as UTF-8");
    }
    if (line.size() > kLongestLine) {
      fail(ErrorKind::Malformed, "expected a path, found more than {}",
           counted(kLongestLine, "byte"));
    }
  }

  std::string place_of(const TextLine& line) const {
    return fmt::format("{}, line {}", path_, line.number);
  }

  std::string path_;
  std::vector<TextLine> lines_;
  std::optional<Columns> columns_;
};

[[noreturn]] void fail_as_missing(std::string_view name) {
  const bool is_ascii =
      std::all_of(name.begin(), name.end(), [](char c) { return c >= ' ' && c <= '~'; });
  fail(ErrorKind::Io,
       "there is no file '{}'; a path is relative to the list's folder, and may be quoted, and a "
       "heading or comment starts with #{}",
       name.substr(0, kLongestQuotedPath),
       is_ascii ? "" : ". If it looks right, save the list as UTF-8, without invisible characters");
}

/// The line "a.png copy.png 3" parses as a.png, which is likely wrong if "a.png copy.png" exists.
void refuse_longer_path(const std::string& folder, const std::string& name, std::string_view line) {
  const std::string whole = replaced(trimmed(line), "\\", "/");
  for (const std::string& longer : {whole, whole.substr(0, whole.find_last_of(kSeparators))}) {
    if (longer != name && longer.starts_with(name) && path_exists(join_path(folder, longer))) {
      fail(ErrorKind::Usage, "the path could be '{}' or '{}'; put it in quotes", name, longer);
    }
  }
}

}  // namespace

void for_each_list_line(const std::string& path, Notes& notes,
                        const std::function<void(std::string_view)>& visit) {
  ListReader(path, notes).for_each([&](std::string_view line) { visit(trimmed(line)); });
}

std::vector<ListedFile> read_list_entries(const std::string& path, Notes& notes) {
  const ListReader list(path, notes);
  std::vector<ListedFile> entries;
  list.for_each([&](std::string_view line) { entries.push_back(list.parse(line)); });
  return entries;
}

std::vector<ListedFile> read_list_file(const std::string& path, Notes& notes) {
  const ListReader list(path, notes);
  const std::string folder = folder_of(path);
  std::vector<ListedFile> files;
  list.for_each([&](std::string_view line) {
    const ListedFile entry = list.parse(line);
    refuse_longer_path(folder, entry.path, line);
    files.push_back({join_path(folder, entry.path), entry.label});
    if (entry.path.empty() || !path_exists(files.back().path)) {
      fail_as_missing(entry.path);
    }
  });
  if (files.empty()) {
    fail(ErrorKind::Usage, "{} lists no files; expected one path a line", path);
  }
  return files;
}

}  // namespace plumb
