#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/options.h"
#include "report/report.h"

namespace plumb::cli {

struct Example {
  std::string_view purpose;
  std::string_view command;
};

struct Command {
  std::string name;
  std::string summary;      ///< One line, for the list of commands.
  std::string description;  ///< A paragraph, for its own help.
  std::vector<Example> examples;
  void (*declare)(Options& options);
  Report (*job)(const jobs::Request& request) = nullptr;
  void (*print)(const Arguments& arguments) = nullptr;  ///< For a command that is no job.
};

/// In the order in which help lists them.
std::vector<Command> all_commands();

/// Declares a command's options on `app`, bound to `arguments`. Gives their descriptions.
std::vector<OptionInfo> declare(const Command& command, CLI::App& app, Arguments& arguments);

/// The descriptions alone, for help, the manual and completion.
std::vector<OptionInfo> options_of(const Command& command);

}  // namespace plumb::cli
