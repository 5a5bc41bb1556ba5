#include "data/list_table.h"

#include <algorithm>
#include <array>
#include <vector>

#include "support/text.h"
#include "support/unicode.h"

namespace plumb {
namespace {

// The likelier come first, since a table may have several.
constexpr auto kPathTitles = std::to_array<std::string_view>(
    {"path", "filepath", "imagepath", "imgpath", "file", "filename", "fname", "imagename", "image",
     "img", "picture", "sample", "imageid"});
constexpr auto kLabelTitles =
    std::to_array<std::string_view>({"label", "labels", "labelid", "classid", "class", "classes",
                                     "classname", "target", "category", "categoryid", "name"});

/// Between quotes a separator is text, and a doubled quote is one.
std::vector<std::string> cells_of(std::string_view line, char separator) {
  std::vector<std::string> cells(1);
  bool is_quoted = false;
  for (size_t i = 0; i < line.size(); ++i) {
    if (is_quoted && line.substr(i, 2) == "\"\"") {
      cells.back() += line[i++];
    } else if (line[i] == '"' && (is_quoted || trimmed(cells.back()).empty())) {
      is_quoted = !is_quoted;
    } else if (line[i] == separator && !is_quoted) {
      cells.emplace_back();
    } else {
      cells.back() += line[i];
    }
  }
  for (std::string& cell : cells) {
    cell = std::string(trimmed(cell));
  }
  return cells;
}

char separator_in(std::string_view heading) {
  const size_t first = heading.find_first_of(",;\t|");
  return first == std::string_view::npos ? ',' : heading[first];
}

/// "File Name" and "file_name" are one title.
std::vector<std::string> titles_in(std::string_view heading) {
  std::vector<std::string> titles = cells_of(lowercase(heading), separator_in(heading));
  for (std::string& title : titles) {
    std::erase_if(title,
                  [](char letter) { return letter == ' ' || letter == '_' || letter == '-'; });
  }
  return titles;
}

/// Past the last column, if none has such a title.
size_t find_column(const std::vector<std::string>& titles,
                   std::span<const std::string_view> wanted) {
  for (const std::string_view title : wanted) {
    if (const auto found = std::find(titles.begin(), titles.end(), title); found != titles.end()) {
      return static_cast<size_t>(found - titles.begin());
    }
  }
  return titles.size();
}

}  // namespace

std::optional<ListTable> ListTable::from_heading(std::string_view line) {
  const std::vector<std::string> titles = titles_in(line);
  ListTable table;
  table.separator_ = separator_in(line);
  table.column_count_ = titles.size();
  table.path_column_ = find_column(titles, kPathTitles);
  table.label_column_ = find_column(titles, kLabelTitles);
  // Alone, "image" or "file" may as well be one of some class names.
  if (table.path_column_ == titles.size() || titles.size() == 1) {
    return std::nullopt;
  }
  if (table.label_column_ == titles.size()) {
    table.label_column_ = table.path_column_ + 1;
  }
  return table;
}

std::string ListTable::plain_line(std::string_view row) const {
  std::vector<std::string> cells = cells_of(row, separator_);
  // With an unquoted separator in its path, a row can only be read as a plain line is.
  if (cells.size() > column_count_ && path_column_ == 0 && !cells.back().empty()) {
    return std::string(row);
  }
  cells.resize(std::max(path_column_, label_column_) + 1);
  const std::string& path = cells[path_column_];
  const bool needs_quotes =
      path.starts_with('#') || path.find_first_of(" ,;|") != std::string::npos;
  const std::string_view quote = needs_quotes && path.find('"') == std::string::npos ? "\"" : "";
  std::string line = std::string(quote) + path + std::string(quote);
  return cells[label_column_].empty() ? line : line + "," + cells[label_column_];
}

bool has_label_title(std::string_view line) {
  const std::vector<std::string> titles = titles_in(line);
  return find_column(titles, kLabelTitles) < titles.size();
}

}  // namespace plumb
