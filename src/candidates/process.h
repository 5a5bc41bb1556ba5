#pragma once

// Other programs, run so that nothing of them outlives the call.

#include <string>
#include <string_view>
#include <vector>

namespace plumb {

class TemporaryFolder;

struct Launch {
  std::vector<std::string> words;           ///< The program, found on PATH, and its arguments.
  std::vector<std::string> variables = {};  ///< NAME=VALUE, added to the environment.
  std::string folder = {};                  ///< Where it runs. By default, where plumb does.
  double timeout_seconds = 0;
};

/// How a process came to its end.
struct ProcessExit {
  enum class Kind { Exited, Signalled, TimedOut };

  Kind kind = Kind::Exited;
  int code = 0;        ///< The exit status, the signal, or the seconds that it was given.
  std::string output;  ///< Both of its streams. Of a long text, the start and the end.

  bool succeeded() const { return kind == Kind::Exited && code == 0; }
  /// "gave up with exit status 1", "crashed (Aborted)" or "did not finish in 600 seconds".
  std::string describe() const;
};

/// Runs a program without a shell, a terminal or input. Whatever it has started is killed when it
/// ends, when its time is up, and if plumb itself dies. Fails if it cannot be started.
ProcessExit run_process(const Launch& launch, const TemporaryFolder& scratch);

/// Splits at spaces, with a POSIX shell's quotes and backslashes, but expands nothing.
std::vector<std::string> split_command(std::string_view command);

}  // namespace plumb
