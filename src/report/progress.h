#pragma once

#include <chrono>
#include <cstdio>
#include <string_view>

#include "report/terminal.h"

namespace plumb {

/// One line that says how far a long job has come. It shows only on a terminal, only once the job
/// has proved slow, and leaves nothing behind.
class Progress {
 public:
  explicit Progress(std::FILE* stream = stderr);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  /// Shows "activity 3/8", or the activity alone if `total` is 0. Cheap enough to call often.
  void update(std::string_view activity, size_t done = 0, size_t total = 0);

  /// Call before printing anything else.
  void clear();

 private:
  std::FILE* stream_;
  TerminalTraits traits_;
  std::chrono::steady_clock::time_point next_update_;
  bool is_shown_ = false;
};

}  // namespace plumb
