#pragma once

// A trail traces dimensions of a tensor back through the graph to where they originate.

#include <vector>

#include "ops/shape_walk.h"

namespace plumb::shapes {

/// Some axes of a tensor.
struct Place {
  ValueId value = kNone;
  std::vector<size_t> axes;
};

/// The trail from `place` back to the tensor in which its sizes first appear. `excess` is the
/// amount by which the first size is too large; it selects the input to follow through a Concat.
std::vector<Place> trail_from(const ShapeWalk& walk, Place place, int64_t excess);

/// The sizes at a place.
Shape sizes_at(const ShapeWalk& walk, const Place& place);

/// Whether the node that produces `trail[step]` changes the traced sizes, or is their origin.
bool sets_sizes(const ShapeWalk& walk, const std::vector<Place>& trail, size_t step);

/// The product of the sizes before `axis`.
int64_t count_before(const Shape& shape, size_t axis);

}  // namespace plumb::shapes
