#include "ops/nn/window.h"

#include <algorithm>

#include "kernels/parallel.h"
#include "ops/nn/layer_rules.h"
#include "ops/op_reader.h"
#include "support/error.h"

namespace plumb {
namespace {

std::vector<int64_t> or_default(std::string_view name, const std::vector<int64_t>& values,
                                size_t count, int64_t fallback) {
  if (!values.empty() && values.size() != count) {
    fail(ErrorKind::BadShape, "'{}' has {} values, but this kernel needs {}", name, values.size(),
         count);
  }
  return values.empty() ? std::vector<int64_t>(count, fallback) : values;
}

int64_t count_windows(const WindowAxis& axis, size_t index, bool rounds_up) {
  const int64_t padded = axis.input + axis.pad_begin + axis.pad_end;
  const int64_t travel = padded - axis.extent() + (rounds_up ? axis.stride - 1 : 0);
  if (travel < 0) {
    fail(ErrorKind::BadShape,
         "the window spans {} on axis {}, but the input has only {} there, padding included",
         axis.extent(), index, padded);
  }
  const int64_t last = travel / axis.stride;
  const bool starts_past_input = rounds_up && axis.position(last, 0) >= axis.input;
  return starts_past_input ? last : last + 1;
}

/// `so_far` holds the indices of the axes before `axis`. `block` counts the outputs that one step
/// of the previous axis covers.
void collect_taps(const Window& window, size_t axis, int64_t at, int64_t block, WindowTap so_far,
                  std::vector<WindowTap>& taps) {
  if (axis == window.size()) {
    taps.push_back(so_far);
    return;
  }
  const WindowAxis& current = window[axis];
  const int64_t inner = block / current.output;
  const TapRange range = current.taps_inside(at / inner);
  for (int64_t tap = range.begin; tap < range.end; ++tap) {
    const WindowTap next{so_far.tap * current.kernel + tap,
                         so_far.offset * current.input + current.position(at / inner, tap)};
    collect_taps(window, axis + 1, at % inner, inner, next, taps);
  }
}

}  // namespace

TapRange WindowAxis::taps_between(int64_t at, int64_t low, int64_t high) const {
  const auto first_from = [&](int64_t bound) {
    return std::min(kernel, divide_up(std::max<int64_t>(bound - position(at, 0), 0), dilation));
  };
  return {first_from(low), first_from(high)};
}

Shape sizes_of(const Window& window, int64_t WindowAxis::*field) {
  Shape sizes;
  for (const WindowAxis& axis : window) {
    sizes.push_back(axis.*field);
  }
  return sizes;
}

int64_t volume_of(const Window& window, int64_t WindowAxis::*field) {
  return element_count(sizes_of(window, field));
}

void find_taps(const Window& window, int64_t at, std::vector<WindowTap>& taps) {
  int64_t outputs = 1;
  for (const WindowAxis& axis : window) {
    outputs *= axis.output;
  }
  taps.clear();
  collect_taps(window, 0, at, outputs, {}, taps);
}

WindowRule WindowRule::read(OpReader& reader) {
  return {.kernel = nn::read_sizes(reader, "kernel_shape"),
          .strides = nn::read_sizes(reader, "strides"),
          .dilations = nn::read_sizes(reader, "dilations"),
          .pads = nn::read_sizes(reader, "pads", 0),
          .auto_pad = reader.choice<AutoPad>("auto_pad", {{"NOTSET", AutoPad::None},
                                                          {"VALID", AutoPad::Valid},
                                                          {"SAME_UPPER", AutoPad::SameUpper},
                                                          {"SAME_LOWER", AutoPad::SameLower},
                                                          {"", AutoPad::None}})};
}

Window WindowRule::as_written(const Shape& kernel_sizes) const {
  if (!kernel.empty() && kernel != kernel_sizes) {
    fail(ErrorKind::BadShape, "'kernel_shape' is {}, but the weights hold a kernel of {}",
         to_string(kernel), to_string(kernel_sizes));
  }
  if (element_count(kernel_sizes) == 0) {
    fail(ErrorKind::BadShape, "the kernel is empty: its shape is {}", to_string(kernel_sizes));
  }
  const size_t rank = kernel_sizes.size();
  const std::vector<int64_t> steps = or_default("strides", strides, rank, 1);
  const std::vector<int64_t> gaps = or_default("dilations", dilations, rank, 1);
  const std::vector<int64_t> margins =
      or_default("pads", auto_pad == AutoPad::None ? pads : Shape(), 2 * rank, 0);
  Window window;
  for (size_t i = 0; i < rank; ++i) {
    window.push_back({.kernel = kernel_sizes[i],
                      .stride = steps[i],
                      .dilation = gaps[i],
                      .pad_begin = margins[i],
                      .pad_end = margins[rank + i]});
  }
  return window;
}

void WindowRule::share_padding(int64_t total, WindowAxis& axis) const {
  const int64_t smaller = total / 2;
  axis.pad_begin = auto_pad == AutoPad::SameUpper ? smaller : total - smaller;
  axis.pad_end = total - axis.pad_begin;
}

Window WindowRule::over(const Shape& input, const Shape& kernel_sizes) const {
  if (input.size() != kernel_sizes.size() + 2) {
    fail(ErrorKind::BadShape, "the input has shape {}, but a kernel of {} needs one of rank {}",
         to_string(input), to_string(kernel_sizes), kernel_sizes.size() + 2);
  }
  Window window = as_written(kernel_sizes);
  for (size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    axis.input = input[i + 2];
    if (auto_pad == AutoPad::SameUpper || auto_pad == AutoPad::SameLower) {
      axis.output = divide_up(axis.input, axis.stride);
      const int64_t needed = (axis.output - 1) * axis.stride + axis.extent();
      share_padding(std::max<int64_t>(needed - axis.input, 0), axis);
    } else {
      axis.output = count_windows(axis, i + 2, ceil_mode && auto_pad == AutoPad::None);
    }
  }
  return window;
}

}  // namespace plumb
