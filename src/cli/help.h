#pragma once

#include <span>

#include "cli/commands.h"

namespace plumb::cli {

void print_overview(std::span<const Command> commands, std::FILE* stream);

/// `app` has the command's options.
void print_help(const Command& command, const CLI::App& app);

}  // namespace plumb::cli
