#pragma once

#include <span>

#include "cli/commands.h"

namespace plumb::cli {

/// Prints docs/commands.md. An option that several commands share is listed once.
void print_manual(std::span<const Command> commands);

}  // namespace plumb::cli
