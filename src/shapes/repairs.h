#pragma once

// Changes to one node that might make the shapes fit.

#include <string>
#include <vector>

#include "shapes/mismatch.h"

namespace plumb::shapes {

/// How unlikely a repair is to be the right one, likeliest first. It ranks repairs that all work.
enum class Doubt {
  Classic,  ///< A mistake that converters are known to make.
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
  std::string change;  ///< Such as "ceil_mode=1". Messages put it after "with".
  std::string remedy;
};

/// Changes to a node's attributes, each of which changes its output shape.
std::vector<Repair> attribute_repairs(const ShapeWalk& walk, NodeId id);

/// Changes to the output sizes of the nodes in the first `length` steps of the mismatch's trail, or
/// to the constant at its end.
std::vector<Repair> size_repairs(const ShapeWalk& walk, const Mismatch& mismatch, size_t length);

}  // namespace plumb::shapes
