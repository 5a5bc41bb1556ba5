#pragma once

// The geometry of a sliding window, which convolutions and pools share.

#include <cstdint>
#include <vector>

#include "tensor/shape.h"

namespace plumb {

class OpReader;

/// The taps from `begin` up to, and without, `end`.
struct TapRange {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

/// One spatial axis. In ceil mode, the last window may overhang `pad_end`.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;

  /// How much of the input one window spans.
  int64_t extent() const { return (kernel - 1) * dilation + 1; }

  /// Where `tap` of output `at` reads. Outside [0, input), that is padding.
  int64_t position(int64_t at, int64_t tap) const {
    return at * stride - pad_begin + tap * dilation;
  }

  /// The taps of output `at` whose positions are in [low, high).
  TapRange taps_between(int64_t at, int64_t low, int64_t high) const;
  TapRange taps_inside(int64_t at) const { return taps_between(at, 0, input); }
};

/// The spatial axes, outermost first.
using Window = std::vector<WindowAxis>;

/// One field of every axis: `sizes_of(window, &WindowAxis::output)`.
Shape sizes_of(const Window& window, int64_t WindowAxis::*field);

/// The product of that field over the axes.
int64_t volume_of(const Window& window, int64_t WindowAxis::*field);

/// A tap that reads the input, and not its padding. Both numbers are row-major.
struct WindowTap {
  int64_t tap = 0;     ///< Within the kernel.
  int64_t offset = 0;  ///< Within one channel of the input.
};

/// Sets `taps` to those of the output at row-major position `at`, in the kernel's order.
void find_taps(const Window& window, int64_t at, std::vector<WindowTap>& taps);

enum class AutoPad { None, Valid, SameUpper, SameLower };

/// A window as a node's attributes give it. An empty list stands for its default. If there is an
/// `auto_pad`, then `pads` and `ceil_mode` do not count.
struct WindowRule {
  std::vector<int64_t> kernel;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<int64_t> pads;  ///< All the beginnings, then all the ends.
  AutoPad auto_pad = AutoPad::None;
  bool ceil_mode = false;

  /// Reads every attribute but `ceil_mode`, which only pools have.
  static WindowRule read(OpReader& reader);

  /// The window of size `kernel_sizes` over `input`, whose first two axes are batch and channels.
  Window over(const Shape& input, const Shape& kernel_sizes) const;

  /// The axes as they are written, before `input`, `output` and automatic padding are known.
  Window as_written(const Shape& kernel_sizes) const;

  /// Shares `total` padding between the ends of `axis`. Only SameUpper puts an odd one last.
  void share_padding(int64_t total, WindowAxis& axis) const;
};

}  // namespace plumb
