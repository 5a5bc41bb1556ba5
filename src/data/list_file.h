#pragma once

// Text files with one entry a line: a path and, optionally, a label. Blank lines, comments (#) and
// Excel's "sep=" line are skipped. A relative path starts from the list's folder, and a backslash
// counts as a slash. formats/text_file.h says how the text is decoded.
//
// In a plain list, the text alone decides where the path ends:
//
// 1. If the line starts with a quote, at the closing quote.
// 2. Otherwise after the first file extension that stands before a space, a tab, one of , ; | or
//    the line's end.
// 3. Otherwise, as with a folder, at the first tab or one of , ; |. Failing that, before a last
//    word that is a number, or else with the line.
//
// If the whole line, or all but its last word, names another file, the line is refused until its
// path is quoted.
//
// A .tsv is a table whose cells are separated by tabs. In a .csv, the separator is whichever of a
// comma, a semicolon or a tab ends the first cell. A cell that holds it is put in double quotes.
// Each row is one line, and has as many cells as the first. The first column is the path and the
// second the label, unless the first row is a heading with a title that list_file.cc knows. Any
// other heading needs a # before it.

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
