#pragma once

#include <vector>

#include "ops/builder.h"

namespace plumb {

/// How one tensor's axes become another's: some of size 1 are dropped, the rest are reordered, and
/// some of size 1 are added. It names no sizes, so it holds for samples of any length.
struct AxisMap {
  std::vector<int64_t> dropped;
  std::vector<int64_t> order;  ///< Empty if it is kept.
  std::vector<int64_t> added;

  bool is_identity() const { return dropped.empty() && order.empty() && added.empty(); }
  AxisMap inverse() const;

  Tensor apply(const Tensor& x) const;
  ValueId apply(GraphBuilder& graph, ValueId x) const;

  /// Where the element at `position` of the result lies in a tensor of shape `from`.
  int64_t source_of(int64_t position, const Shape& from) const;
};

/// The maps from one shape to the other that give different elements, the plainest first. Tensors
/// of over 6 axes are not reordered.
std::vector<AxisMap> axis_maps(const Shape& from, const Shape& to);

}  // namespace plumb
