#pragma once

// The sizes that a model's inputs leave open.

#include <string>
#include <vector>

#include "ops/shape_walk.h"

namespace plumb::shapes {

struct AssumedSizes {
  ShapeWalk walk;
  bool is_arbitrary = false;  ///< More was assumed than a batch of 1.
  std::vector<std::string> notes;
};

/// Chooses the open sizes so that the shapes fit, and agree with those declared, if any do.
AssumedSizes assume_open_sizes(const Graph& graph);

/// Notes on the axes that are declared open, but that a node ties to the size they have in `walk`.
std::vector<std::string> probe_open_sizes(const ShapeWalk& walk);

}  // namespace plumb::shapes
