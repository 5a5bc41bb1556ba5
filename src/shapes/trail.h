#pragma once

// Following some sizes of a tensor back to where they came from.

#include <vector>

#include "ops/shape_walk.h"

namespace plumb::shapes {

/// Some axes of a tensor.
struct Place {
  ValueId value = kNone;
  std::vector<size_t> axes;
};

/// From `place` back to the tensor in which its sizes first appear. `excess` is how much too large
/// the first of them is.
std::vector<Place> trail_from(const ShapeWalk& walk, Place place, int64_t excess);

/// The sizes at a place.
Shape sizes_at(const ShapeWalk& walk, const Place& place);

/// Whether the node that writes step `step` of a trail changes the sizes, or first gives them.
bool sets_sizes(const ShapeWalk& walk, const std::vector<Place>& trail, size_t step);

/// The product of the sizes before `axis`.
int64_t count_before(const Shape& shape, size_t axis);

}  // namespace plumb::shapes
