#pragma once

#include <span>
#include <string>

#include "cli/command.h"

namespace plumb::cli {

/// Does what the words after the program's name ask. Any failure becomes a message and a status.
ExitStatus run_program(std::vector<Command> commands, std::span<const std::string> words);

}  // namespace plumb::cli
