#pragma once

#include <vector>

#include "cli/command.h"

namespace plumb::cli {

Command run_command();
Command bench_command();

/// In the order in which help lists them.
inline std::vector<Command> all_commands() {
  return {
      run_command(),
      bench_command(),
  };
}

}  // namespace plumb::cli
