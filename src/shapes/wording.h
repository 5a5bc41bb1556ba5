#pragma once

#include <string>

#include "compare/finding.h"
#include "ops/shape_walk.h"

namespace plumb::shapes {

/// Why a node is blamed for a failure.
struct Blame {
  NodeId node = kNone;
  std::string reason;
  std::string proof;  ///< Says whether a trial of the correction made the shapes fit.
  std::string remedy;
};

/// The finding, with the trail from the blamed node to where `walk` fails.
Finding make_shape_finding(const ShapeWalk& walk, const Blame& blame);

/// "[1, -1, 4]".
std::string list_text(std::span<const int64_t> numbers);

/// "axis 1", "axes 2 and 3".
std::string axes_text(const std::vector<size_t>& axes);

/// "'x' at 1x3x32x32", for each input whose shape in `walk` is not the one in `other`.
std::string changed_inputs_text(const ShapeWalk& walk, const ShapeWalk& other);

}  // namespace plumb::shapes
