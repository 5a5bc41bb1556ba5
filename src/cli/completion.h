#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/commands.h"

namespace plumb::cli {

std::vector<std::string> shell_names();

/// A script that completes commands, their options and those options' choices, and otherwise files.
/// `shell` is one of `shell_names()`.
std::string completion_script(std::string_view shell, std::span<const Command> commands);

}  // namespace plumb::cli
