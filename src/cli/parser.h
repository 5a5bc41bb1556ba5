#pragma once

#include <span>
#include <string>

#include "cli/command.h"

namespace plumb::cli {

/// Reads the words that follow a command's name. Fails on any that the command does not describe.
Arguments parse_arguments(const Command& command, std::span<const std::string> words);

/// "; did you mean 'x'?" if one of `known` is close to `word`, and otherwise nothing.
std::string suggestion(const std::string& word, std::span<const std::string> known);

}  // namespace plumb::cli
