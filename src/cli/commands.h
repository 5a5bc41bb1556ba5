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
  Report (*job)(const jobs::Request& request);
};

/// In the order in which help lists them.
std::vector<Command> all_commands();

}  // namespace plumb::cli
