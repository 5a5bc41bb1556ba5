#pragma once

// Text files with one entry a line. Blank lines, comments (#) and a table's heading are skipped.
// docs/data.md gives the grammar.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "data/notes.h"

namespace plumb {

struct ListedFile {
  std::string path;   ///< With forward slashes.
  std::string label;  ///< Empty if there is none.
};

/// Visits each line, trimmed. An Error from `visit` gets the file and the line's number.
void for_each_list_line(const std::string& path, Notes& notes,
                        const std::function<void(std::string_view)>& visit);

/// The paths and labels as they are written, whether or not the files exist.
std::vector<ListedFile> read_list_entries(const std::string& path, Notes& notes);

/// The same, with each path joined to the list's folder. Fails unless all of them exist.
std::vector<ListedFile> read_list_file(const std::string& path, Notes& notes);

}  // namespace plumb
