#pragma once

// Reading the words of a command line, with messages that say what to change.

#include <CLI/CLI.hpp>

#include <span>
#include <string>

#include "cli/commands.h"

namespace plumb::cli {

/// Fails, suggesting the nearest spelling, if there is none of that name.
const Command& find_command(std::span<const Command> commands, const std::string& name);

/// `words` are those after the command's name.
void parse_words(CLI::App& app, std::span<const std::string> words);

/// An option's value, or nothing. It is found without the parser, so that a mistake in another
/// option can be written to the file that this one names.
std::string find_value(std::span<const std::string> words, const std::string& option);

}  // namespace plumb::cli
