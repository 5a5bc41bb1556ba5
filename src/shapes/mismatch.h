#pragma once

// Which sizes are at odds where a walk fails.

#include <vector>

#include "shapes/trail.h"

namespace plumb::shapes {

/// One way to read a failure: the node would accept its inputs if this one had other sizes.
struct Mismatch {
  size_t input = 0;
  Shape wanted;

  /// The wrong sizes, from that input back to the tensor in which they first appear.
  std::vector<Place> trail;
};

/// At most one for each input of the node at which `walk` fails.
std::vector<Mismatch> find_mismatches(const ShapeWalk& walk);

/// Whether the node that fails in `failing` passes in `tried` only because one of the sizes at odds
/// has shrunk to a 1, which broadcasts. That proves nothing.
bool passes_by_chance(const ShapeWalk& tried, const ShapeWalk& failing,
                      const std::vector<Mismatch>& mismatches);

/// How many steps of a trail come before it joins that of another input.
size_t own_length(const Mismatch& mismatch, const std::vector<Mismatch>& all);

/// The results of `op`, or none if it does not accept those inputs.
std::vector<Operand> results_if_accepted(const OpPtr& op, std::vector<Operand> inputs,
                                         const Limits& limits);

}  // namespace plumb::shapes
