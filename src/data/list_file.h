#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "data/notes.h"

namespace plumb {

struct ListedFile {
  std::string path;   ///< From `read_list_file`, it exists.
  std::string label;  ///< Whatever follows the path on its line.
};

/// Reads a text file, in UTF-8 or UTF-16, with one path a line. Blank lines and comments (#) are
/// skipped. A path may be quoted, may hold spaces, and is relative to the list.
std::vector<ListedFile> read_list_file(const std::string& path, Notes& notes);

/// Visits the lines of such a file, whether or not they name files that exist.
void for_each_list_line(const std::string& path, Notes& notes,
                        const std::function<void(std::string_view)>& visit);

/// The ways in which a line may divide into a path and a label, the longest path first.
std::vector<ListedFile> readings_of(std::string_view line);

}  // namespace plumb
