#pragma once

// What a kernel is handed to compute a few lines of one image.

#include <cstdint>
#include <limits>

#include "kernels/finish.h"

namespace plumb {

/// Which lines of an image lie where, in a buffer that may hold only the latest few.
struct LineRing {
  static constexpr int64_t kWhole = std::numeric_limits<int64_t>::max();

  int64_t origin = 0;  ///< A line that lies, or once lay, first.
  int64_t capacity = kWhole;

  int64_t slot(int64_t line) const { return (line - origin) % capacity; }
};

struct LineTask {
  int64_t begin = 0;  ///< The lines of the result.
  int64_t end = 0;

  const float* input = nullptr;  ///< The first slot of `ring`.
  LineRing ring;
  const float* weights = nullptr;

  float* output = nullptr;  ///< Line `begin`. The lines are dense, with their channels last.
  Finish finish;
  float* scratch = nullptr;
};

}  // namespace plumb
