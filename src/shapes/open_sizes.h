#pragma once

// The dynamic ("open") dimensions of a model's inputs.

#include <string>
#include <vector>

#include "ops/shape_walk.h"

namespace plumb::shapes {

struct AssumedSizes {
  ShapeWalk walk;
  bool is_arbitrary = false;  ///< A dimension other than the batch had to be assumed.
  std::vector<std::string> notes;
};

/// Chooses values for the dynamic dimensions with which shape inference succeeds or, failing that,
/// gets furthest. It starts from a batch of 1, 224 for a picture's side, and 128 for any other
/// size.
AssumedSizes assume_open_sizes(const Graph& graph);

/// Varies the dynamic dimensions, and returns a note where a node turns out to need the size that
/// they have in `walk`.
std::vector<std::string> probe_open_sizes(const ShapeWalk& walk);

}  // namespace plumb::shapes
