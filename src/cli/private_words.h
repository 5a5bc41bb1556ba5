#pragma once

// A runtime's command and options may hold hosts and tokens, and reports are passed around.

#include <span>
#include <string>

#include "cli/command.h"

namespace plumb::cli {

/// The report with "..." for them, in the commands that it suggests and in its messages.
Json without_private_words(const Json& report, const Arguments& arguments);

/// The user's command line, likewise.
std::string shareable_command_line(std::span<const std::string> words, const Arguments& arguments);

}  // namespace plumb::cli
