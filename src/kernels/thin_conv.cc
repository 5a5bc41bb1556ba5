#include "kernels/thin_conv.h"

#include <algorithm>

#include "kernels/gemm_strip.h"

namespace plumb {

ThinConv::ThinConv(const SlidingWindow& window, int64_t channel_stride, int64_t filters,
                   int64_t result_stride)
    : height_(window.axes[1]),
      width_(window.axes[2]),
      plane_stride_(channel_stride),
      planes_(window.channels / width_.input_stride),
      padded_length_(width_.offset(std::ssize(width_.outputs) - 1, width_.kernel - 1) -
                     width_.offset(0, 0) + width_.input_stride),
      result_stride_(result_stride),
      panels_(Panels::of(height_.kernel * width_.kernel * window.channels, filters)) {
  const int64_t channel_step = planes_ == 1 ? 1 : padded_length_;
  for (int64_t y = 0; y < height_.kernel; ++y) {
    for (int64_t x = 0; x < width_.kernel; ++x) {
      const int64_t tap = y * planes_ * padded_length_ + x * width_.dilation * width_.input_stride;
      for (int64_t channel = 0; channel < window.channels; ++channel) {
        offsets_.push_back(tap + channel * channel_step);
      }
    }
  }
}

void ThinConv::copy_lines(const LineTask& task, int64_t y) const {
  const int64_t before = std::min(width_.pad * width_.input_stride, padded_length_);
  const int64_t length = std::min(width_.input * width_.input_stride, padded_length_ - before);
  float* to = task.scratch;
  for (int64_t tap = 0; tap < height_.kernel; ++tap) {
    const int64_t line = y * height_.stride - height_.pad + tap * height_.dilation;
    if (line < 0 || line >= height_.input) {
      to = std::fill_n(to, planes_ * padded_length_, 0.0F);
      continue;
    }
    const float* from = task.input + task.ring.slot(line) * height_.input_stride;
    for (int64_t plane = 0; plane < planes_; ++plane) {
      to = std::fill_n(to, before, 0.0F);
      to = std::copy_n(from + plane * plane_stride_, length, to);
      to = std::fill_n(to, padded_length_ - before - length, 0.0F);
    }
  }
}

/// The line is cut into about as many parts as there are planes, so that each part can prefetch
/// what its plane adds next.
void ThinConv::multiply_line(const LineTask& task, int64_t y) const {
  const int64_t pixels = std::ssize(width_.outputs);
  const int64_t pixel_stride = width_.stride * width_.input_stride;
  const int64_t next_line =
      y * height_.stride - height_.pad + (height_.kernel - 1) * height_.dilation + 1;
  const float* upcoming =
      task.input +
      task.ring.slot(std::clamp<int64_t>(next_line, 0, height_.input - 1)) * height_.input_stride;
  const int64_t length = round_up(divide_up(pixels, planes_), kPixelsInWholeTiles);
  for (int64_t part = 0, x = 0; x < pixels; ++part, x += length) {
    const int64_t offset = ((y - task.begin) * pixels + x) * result_stride_;
    multiply_strips({.a = task.scratch + x * pixel_stride,
                     .a_stride = pixel_stride,
                     .rows = std::min(length, pixels - x),
                     .depth = panels_.depth,
                     .offsets = offsets_.data(),
                     .b = task.weights,
                     .upcoming = upcoming + part * plane_stride_,
                     .upcoming_size = height_.stride * width_.input * width_.input_stride,
                     .c = task.output + offset,
                     .c_stride = result_stride_,
                     .finish = task.finish.from(offset, 0)},
                    panels_);
  }
}

void ThinConv::run(const LineTask& task) const {
  for (int64_t y = task.begin; y < task.end; ++y) {
    copy_lines(task, y);
    multiply_line(task, y);
  }
}

}  // namespace plumb
