#pragma once

#include <array>
#include <string>

#include "tensor/shape.h"

namespace plumb::buffers {

inline constexpr size_t kMostAxes = 5;
inline constexpr size_t kNoAxis = kMostAxes;

using Index = std::array<int64_t, kMostAxes>;

/// The axes of the expected tensor that affect its layout, with a guess at which are the channels,
/// rows and columns. A wrong guess changes the wording of a finding, and hides a scale for each
/// channel or a shuffle of them.
struct Frame {
  /// Axes of size 1 are left out, except for the channels, and leading ones are joined if there
  /// would be more than kMostAxes.
  explicit Frame(const Shape& shape);

  size_t rank() const { return sizes.size(); }
  bool is_image() const { return channel != kNoAxis && rows != kNoAxis && columns != kNoAxis; }

  /// A plane is the unit for which a scale is fitted: one channel or, where channels are too small
  /// or too many for statistics of their own, the whole tensor.
  int64_t plane_count() const;
  int64_t plane_size() const { return count / plane_count(); }

  /// The row-major position of a plane's element.
  int64_t position_in(int64_t plane, int64_t element) const;
  int64_t plane_of(const Index& index) const { return plane_count() > 1 ? index[channel] : 0; }

  Index index_of(int64_t position) const;

  /// What one step along an axis is called, such as "row", and the letter for its index.
  std::string noun(size_t axis) const;
  char letter(size_t axis) const;

  Shape sizes;
  std::vector<int64_t> strides;
  std::vector<size_t> original_axes;
  int64_t count = 0;
  size_t channel = kNoAxis;
  size_t rows = kNoAxis;
  size_t columns = kNoAxis;
};

}  // namespace plumb::buffers
