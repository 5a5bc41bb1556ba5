#pragma once

// Changes to one node that might make the shapes fit.

#include <string>
#include <vector>

#include "shapes/mismatch.h"

namespace plumb::shapes {

/// How surprising it would be if a repair were the right one. It decides between those that work.
enum class Doubt {
  Classic,  ///< The slip that converters are known for.
  Common,
  Plausible,
  Possible,
  Unusual,
  Remote,
};

struct Repair {
  NodeId node = kNone;  ///< The one to blame.
  ShapeEdits edits;
  Doubt doubt = Doubt::Possible;
  std::string reason;  ///< What the node does wrong, in sentences.
  std::string change;  ///< Completes "with ...": "ceil_mode=1".
  std::string remedy;
};

/// Other attributes for a node, each of which changes its result's shape.
std::vector<Repair> attribute_repairs(const ShapeWalk& walk, NodeId id);

/// Other sizes for the results of the nodes along a trail, or for the constant at its end.
std::vector<Repair> size_repairs(const ShapeWalk& walk, const Mismatch& mismatch, size_t length);

}  // namespace plumb::shapes
