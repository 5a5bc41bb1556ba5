#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace plumb {

/// Sizes, outermost first. A scalar has none.
using Shape = std::vector<int64_t>;

inline constexpr size_t kMaxRank = 16;
inline constexpr int64_t kMaxElements = int64_t{1} << 31;

/// The product of `sizes`. Fails on a negative size, and beyond kMaxRank or kMaxElements, so the
/// arithmetic on any shape that has passed through here cannot overflow.
int64_t element_count(std::span<const int64_t> sizes);

/// Row-major strides, in elements.
std::vector<int64_t> strides_of(const Shape& shape);

/// The result of NumPy's broadcasting. Fails if the shapes do not fit.
Shape broadcast(const Shape& a, const Shape& b);

/// An axis that may count from the end, as an index from the start. Fails if out of range.
size_t resolve_axis(int64_t axis, size_t rank);

/// "1x3x224x224", or "scalar".
std::string to_string(std::span<const int64_t> shape);

/// A size as a model declares it: a number, a symbol such as "batch", or nothing.
struct Dim {
  int64_t size = -1;
  std::string symbol;

  bool is_fixed() const { return size >= 0; }
  bool operator==(const Dim&) const = default;
};

using DeclaredShape = std::vector<Dim>;

/// Whether `shape` has the declared rank and every fixed size.
bool fits(const DeclaredShape& declared, const Shape& shape);

/// "[batch]x3x?x?".
std::string to_string(const DeclaredShape& shape);

}  // namespace plumb
