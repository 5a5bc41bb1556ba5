#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace plumb {

/// The columns of a .csv or .tsv list, where its heading says which of them holds the files.
class ListTable {
 public:
  /// Nothing, unless the line is such a heading.
  static std::optional<ListTable> from_heading(std::string_view line);

  /// A row as the line of a plain list: its path, and its label if it has one.
  std::string plain_line(std::string_view row) const;

 private:
  char separator_ = ',';
  size_t column_count_ = 0;
  size_t path_column_ = 0;
  size_t label_column_ = 0;
};

/// Whether a column of the line is titled as labels or class names usually are.
bool has_label_title(std::string_view line);

}  // namespace plumb
