#pragma once

#include <string>
#include <vector>

#include "data/notes.h"

namespace plumb {

struct ListedFile {
  std::string path;   ///< It exists.
  std::string label;  ///< Whatever follows the path on its line.
};

/// Reads a text file, in UTF-8 or UTF-16, with one path a line. Blank lines and comments (#) are
/// skipped. A path may be quoted, may hold spaces, and is relative to the list.
std::vector<ListedFile> read_list_file(const std::string& path, Notes& notes);

}  // namespace plumb
