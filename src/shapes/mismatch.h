#pragma once

// Finds the dimensions that conflict at the node where shape inference fails.

#include <vector>

#include "shapes/trail.h"

namespace plumb::shapes {

/// One possible cause of a failure: the node would accept its inputs if `input` had shape `wanted`.
struct Mismatch {
  size_t input = 0;
  Shape wanted;

  /// The wrong sizes, from that input back to the tensor in which they first appear.
  std::vector<Place> trail;
};

/// At most one for each input of the node at which `walk` fails.
std::vector<Mismatch> find_mismatches(const ShapeWalk& walk);

/// Whether the node that fails in `failing` passes in `tried` only because a conflicting dimension
/// has become 1, which broadcasts. Such a pass does not confirm a repair.
bool passes_by_chance(const ShapeWalk& tried, const ShapeWalk& failing,
                      const std::vector<Mismatch>& mismatches);

/// Whether the node at which `walk` fails accepts the shapes of its inputs, and rejects their
/// elements, as a Gather does an index that is out of range.
bool fails_by_elements(const ShapeWalk& walk);

/// Whether `failing` fails by elements, and `tried` does not show the node to accept its new ones.
/// A walk computes only small, known tensors, so a trial that makes them large or unknown gets past
/// the node without testing it. Such a pass does not confirm a repair.
bool passes_untested(const ShapeWalk& tried, const ShapeWalk& failing);

/// The number of steps in `mismatch.trail` before it merges with another input's trail.
size_t own_length(const Mismatch& mismatch, const std::vector<Mismatch>& all);

/// The results of `op`, or none if it does not accept those inputs.
std::vector<Operand> results_if_accepted(const OpPtr& op, std::vector<Operand> inputs,
                                         const Limits& limits);

}  // namespace plumb::shapes
