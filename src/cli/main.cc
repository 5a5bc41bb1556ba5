#include "cli/commands.h"
#include "cli/program.h"

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  return static_cast<int>(plumb::cli::run_program(plumb::cli::all_commands(), words));
}
