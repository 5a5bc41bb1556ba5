#pragma once

// Every command refuses, before any work is done, to write over a file that it needs.

#include <string>

#include "cli/command.h"

namespace plumb::cli {

/// Tells the guard of the files that the options name. Those that they lead to in turn, such as
/// weights and listed samples, are added as they are found.
void guard_named_files(const Arguments& arguments);

/// Makes the file's folder, and fails if the file could not be written there.
void require_room_for(const std::string& path);

}  // namespace plumb::cli
