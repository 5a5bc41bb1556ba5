#pragma once

// A column of register tiles over evenly spaced rows. With nothing to look up between one tile and
// the next, even a product of little depth keeps the multipliers busy.

#include <cstdint>

#include "kernels/finish.h"
#include "kernels/panels.h"

namespace plumb {

/// Some rows of A times one panel of B. The sums have the bits that a `Tile` gives them.
struct Strip {
  const float* a = nullptr;
  int64_t a_stride = 0;
  int64_t rows = 0;
  int64_t depth = 0;
  const int64_t* offsets = nullptr;  ///< Where in a row each element lies. Null if they touch.

  const float* b = nullptr;
  int64_t columns = 0;
  bool is_streamed =
      false;  ///< B comes from memory, and not from the core's own cache. Not with offsets.

  /// Memory to prefetch meanwhile. By default it is what follows B, which is the next panel.
  const float* upcoming = nullptr;
  int64_t upcoming_size = 0;

  float* c = nullptr;
  int64_t c_stride = 0;
  bool resumes = false;  ///< The sums start from `c`, and not from zero.
  Finish finish;
};

void multiply_strip(const Strip& strip);

/// The same for a B of any width, which is laid out as `panels` says.
void multiply_strips(const Strip& whole, const Panels& panels);

}  // namespace plumb
