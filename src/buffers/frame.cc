#include "buffers/frame.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

namespace plumb::buffers {
namespace {

constexpr int64_t kMostColours = 4;
constexpr int64_t kMostFields = 8;  // of a record, such as a box with its score
/// A channel with fewer elements is too little evidence for a scale of its own.
constexpr int64_t kSmallestPlane = 12;
constexpr int64_t kMostPlanes = 4096;

std::optional<size_t> guess_channel_axis(const Shape& shape) {
  const size_t rank = shape.size();
  if (rank < 2) {
    return std::nullopt;
  }
  const int64_t last = shape[rank - 1];
  const int64_t before_last = shape[rank - 2];
  if (rank == 2 || (rank == 3 && shape[0] == 1)) {
    const int64_t shorter = std::min(last, before_last);
    const bool is_list = shorter <= kMostFields || 8 * shorter <= std::max(last, before_last);
    if (shorter == 1 || last == before_last || !is_list) {
      return std::nullopt;
    }
    return last == shorter ? rank - 1 : rank - 2;
  }
  const size_t first = rank == 3 ? 0 : 1;
  const bool has_colours_last = last <= kMostColours && before_last > kMostColours;
  const bool is_square_first = shape[rank - 3] == before_last && before_last != last;
  return shape[first] > kMostColours && (has_colours_last || is_square_first) ? rank - 1 : first;
}

Shape with_few_axes(Shape shape) {
  while (shape.size() > kMostAxes) {
    shape[1] *= shape[0];
    shape.erase(shape.begin());
  }
  return shape;
}

}  // namespace

Frame::Frame(const Shape& shape) : count(element_count(shape)) {
  const Shape whole = with_few_axes(shape);
  const std::optional<size_t> channel_axis = guess_channel_axis(whole);
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    if (axis == channel_axis) {
      channel = sizes.size();
    } else if (whole[axis] == 1) {
      continue;
    } else if (axis > 0 || whole.size() < 4) {
      rows = columns;
      columns = sizes.size();
    }
    sizes.push_back(whole[axis]);
    original_axes.push_back(axis + shape.size() - whole.size());
  }
  if (sizes.empty()) {
    sizes = {1};
    original_axes = {0};
  }
  strides = strides_of(sizes);
}

int64_t Frame::plane_count() const {
  const int64_t channels = channel == kNoAxis ? 1 : sizes[channel];
  return channels <= kMostPlanes && count >= channels * kSmallestPlane ? channels : 1;
}

int64_t Frame::position_in(int64_t plane, int64_t element) const {
  if (plane_count() == 1) {
    return element;
  }
  const int64_t inner = strides[channel];
  return (element / inner * sizes[channel] + plane) * inner + element % inner;
}

Index Frame::index_of(int64_t position) const {
  Index index{};
  for (size_t axis = 0; axis < rank(); ++axis) {
    index[axis] = position / strides[axis] % sizes[axis];
  }
  return index;
}

std::string Frame::noun(size_t axis) const {
  if (axis == channel) {
    return "channel";
  }
  if (axis == rows) {
    return "row";
  }
  if (axis == columns) {
    return rows == kNoAxis ? "position" : "column";
  }
  return original_axes[axis] == 0 ? "batch item"
                                  : fmt::format("axis-{} slice", original_axes[axis]);
}

char Frame::letter(size_t axis) const {
  if (axis == channel) {
    return 'c';
  }
  if (axis == rows || axis == columns) {
    return axis == rows ? 'y' : 'x';
  }
  return original_axes[axis] == 0 ? 'n' : "ijdkl"[axis];
}

}  // namespace plumb::buffers
