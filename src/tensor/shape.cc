#include "tensor/shape.h"

#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace plumb {

int64_t element_count(std::span<const int64_t> sizes) {
  if (sizes.size() > kMaxRank) {
    fail(ErrorKind::Limit, "a tensor has {} axes; the limit is {}", sizes.size(), kMaxRank);
  }
  // Empty tensors are bounded too, since their other sizes still drive loops and strides.
  int64_t nonzero_product = 1;
  bool is_empty = false;
  for (const int64_t size : sizes) {
    if (size < 0) {
      fail(ErrorKind::BadShape, "the shape {} has a negative size", to_string(sizes));
    }
    if (size > kMaxElements / nonzero_product) {
      fail(ErrorKind::Limit, "a tensor of shape {} is over the limit of {} elements",
           to_string(sizes), with_commas(kMaxElements));
    }
    is_empty = is_empty || size == 0;
    nonzero_product *= std::max<int64_t>(size, 1);
  }
  return is_empty ? 0 : nonzero_product;
}

std::vector<int64_t> strides_of(const Shape& shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  }
  return strides;
}

Shape broadcast(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  const size_t lead = result.size() - shorter.size();
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& size = result[lead + axis];
    if (size == 1) {
      size = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != size) {
      fail(ErrorKind::BadShape, "shapes {} and {} do not broadcast: they differ on axis {}",
           to_string(a), to_string(b), lead + axis);
    }
  }
  return result;
}

size_t resolve_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) {
    fail(ErrorKind::BadShape, "there is no axis {} in a tensor of rank {}", axis, rank);
  }
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

std::string to_string(std::span<const int64_t> shape) {
  std::vector<std::string> sizes;
  for (const int64_t size : shape) {
    sizes.push_back(std::to_string(size));
  }
  return shape.empty() ? "scalar" : join(sizes, "x");
}

bool fits(const DeclaredShape& declared, const Shape& shape) {
  return std::equal(
      declared.begin(), declared.end(), shape.begin(), shape.end(),
      [](const Dim& dim, int64_t size) { return !dim.is_fixed() || dim.size == size; });
}

std::string to_string(const DeclaredShape& shape) {
  std::vector<std::string> sizes;
  for (const Dim& dim : shape) {
    if (dim.is_fixed()) {
      sizes.push_back(std::to_string(dim.size));
    } else {
      sizes.push_back(dim.symbol.empty() ? "?" : fmt::format("[{}]", dim.symbol));
    }
  }
  return shape.empty() ? "scalar" : join(sizes, "x");
}

}  // namespace plumb
