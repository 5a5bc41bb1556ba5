#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace plumb {

/// One axis of a strided array. The stride is in elements, and may be zero or negative.
struct Extent {
  int64_t size = 1;
  int64_t stride = 0;

  bool operator==(const Extent&) const = default;
};

/// Axes, outermost first.
using Extents = std::vector<Extent>;

inline int64_t count_of(std::span<const Extent> extents) {
  int64_t count = 1;
  for (const Extent& extent : extents) {
    count *= extent.size;
  }
  return count;
}

/// Where the element with this row-major index lies.
inline int64_t offset_of(std::span<const Extent> extents, int64_t index) {
  int64_t offset = 0;
  for (size_t axis = extents.size(); axis > 1; --axis) {
    const Extent& extent = extents[axis - 1];
    offset += index % extent.size * extent.stride;
    index /= extent.size;
  }
  return extents.empty() ? 0 : offset + index * extents[0].stride;
}

/// The same walk in the fewest axes.
inline Extents merged(std::span<const Extent> extents) {
  Extents result;
  for (const Extent& extent : extents) {
    if (extent.size == 1) {
      continue;
    }
    if (!result.empty() && result.back().stride == extent.size * extent.stride) {
      result.back() = {result.back().size * extent.size, extent.stride};
    } else {
      result.push_back(extent);
    }
  }
  return result;
}

}  // namespace plumb
