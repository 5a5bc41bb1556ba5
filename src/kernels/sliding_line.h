#pragma once

// What the kernels behind a SlidingWindow share.

#include "kernels/sliding.h"

namespace plumb {

/// One line of the output, and the lines of the input that its windows cover.
struct SlidingLine {
  const SlidingWindow& window;
  const SlidingWindow::Arguments& arguments;
  SlidingAxis::Taps depth;
  SlidingAxis::Taps height;
  int64_t origin;  ///< Where the line under the kernel's first tap starts, or would.
  int64_t plane_stride;
  int64_t line_stride;
  float* output;
  int64_t ring_size = LineRing::kWhole;  ///< In elements.
  const SlidingLine* below = nullptr;    ///< The next line, for a kernel that takes two at once.

  int64_t start_of(int64_t z, int64_t y) const {
    const int64_t start = origin + z * plane_stride + y * line_stride;
    return start >= ring_size ? start - ring_size : start;
  }

  int64_t first_tap_of(int64_t z, int64_t y) const {
    return (z * window.axes[1].kernel + y) * window.axes[2].kernel;
  }
};

using SlidingFunction = void (*)(const SlidingLine&);

/// A kernel for the common depthwise convolutions, or null if `window` is not one.
SlidingFunction depthwise_function(const SlidingWindow& window);

/// The same for a line and the one `below` it, which share most of their input. It gives the same
/// bits.
SlidingFunction depthwise_pair_function(const SlidingWindow& window);

}  // namespace plumb
