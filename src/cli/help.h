#pragma once

#include <span>

#include "cli/command.h"

namespace plumb::cli {

void print_overview(std::span<const Command> commands, std::FILE* stream);
void print_help(const Command& command, std::FILE* stream);

}  // namespace plumb::cli
