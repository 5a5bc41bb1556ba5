#pragma once

#include <span>

#include "cli/commands.h"

namespace plumb::cli {

void print_overview(std::span<const Command> commands, std::FILE* stream);

void print_help(const Command& command);

/// Such as "plumb run MODEL -o DIR [OPTIONS]".
std::string usage_of(const Command& command);

}  // namespace plumb::cli
