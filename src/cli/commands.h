#pragma once

#include <vector>

#include "cli/command.h"

namespace plumb::cli {

Command check_command();
Command diff_command();
Command fix_command();
Command eval_command();
Command build_command();
Command convert_command();
Command reduce_command();
Command run_command();
Command bench_command();
Command inspect_command();

/// In the order in which help lists them.
inline std::vector<Command> all_commands() {
  return {
      check_command(), fix_command(), reduce_command(), diff_command(),    eval_command(),
      build_command(), run_command(), bench_command(),  inspect_command(), convert_command(),
  };
}

}  // namespace plumb::cli
