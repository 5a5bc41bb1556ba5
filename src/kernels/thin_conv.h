#pragma once

// The first layer of an image network. Its few channels make each tap too short a run for a
// register tile, so the lines under the kernel are copied with their padding, in the layout that
// they have, and every term of a sum is found through a table.

#include <vector>

#include "kernels/lines.h"
#include "kernels/panels.h"
#include "kernels/sliding.h"

namespace plumb {

class ThinConv {
 public:
  /// Either the pixels of a line touch, or they and their channels do. The weights are packed by
  /// tap and then channel. `result_stride` is from one pixel of the result to the next.
  ThinConv(const SlidingWindow& window, int64_t channel_stride, int64_t filters,
           int64_t result_stride);

  int64_t scratch_size() const { return height_.kernel * planes_ * padded_length_; }

  void run(const LineTask& task) const;

 private:
  static constexpr int64_t kPixelsInWholeTiles = 48;  // on every target

  void copy_lines(const LineTask& task, int64_t y) const;
  void multiply_line(const LineTask& task, int64_t y) const;

  SlidingAxis height_;
  SlidingAxis width_;
  int64_t plane_stride_;
  int64_t planes_;         // one for each channel, or one for them all
  int64_t padded_length_;  // of a line of one plane
  int64_t result_stride_;
  Panels panels_;
  std::vector<int64_t> offsets_;
};

}  // namespace plumb
