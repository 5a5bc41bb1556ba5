#pragma once

// Every command refuses, before any work is done, to write over a file that it needs.

#include <string>

#include "cli/command.h"
#include "data/paths.h"

namespace plumb::cli {

/// Whether a word of the command line, which may be NAME=PATH, leads to the same place as `path`,
/// whether or not anything is there yet.
bool names_place(const std::string& word, const std::string& path);

/// The files that the options name for reading, with those that a TIDL config among them names.
FileSet files_named(const Arguments& arguments);

/// Makes the file's folder, and fails if the file could not be written there.
void require_room_for(const std::string& path);

/// The same for the file of `option`, which also must not be among `files_named`.
void require_writable(const std::string& option, const Arguments& arguments);

}  // namespace plumb::cli
