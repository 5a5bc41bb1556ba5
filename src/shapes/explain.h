#pragma once

#include <string>
#include <vector>

#include "compare/finding.h"
#include "ops/shape_walk.h"

namespace plumb::shapes {

struct ShapeDiagnosis {
  std::vector<Finding> findings;
  std::vector<std::string> notes;
  bool is_confirmed = true;  ///< Whether all shapes fit once the blamed causes are corrected.
};

/// One finding for each independent reason why `walk` fails, on the node that made the wrong size.
/// The suspects are the graph's inputs and the nodes that the size passed through. The one blamed
/// is that whose correction lets shape inference get furthest, with ties going to the one that
/// contradicts the fewest declared shapes.
ShapeDiagnosis explain_failure(const ShapeWalk& walk);

/// Compares the model's declared shapes with those inferred by a walk that does not fail. A
/// difference is a finding if using the declared shape breaks a later node, and otherwise a note.
ShapeDiagnosis check_declared_shapes(const ShapeWalk& walk);

/// The walk again, without the node at which it fails.
ShapeWalk skipping_failure(const ShapeWalk& walk);

/// The computed values whose shapes contradict their declarations, in running order.
std::vector<ValueId> contradicted_values(const ShapeWalk& walk);

}  // namespace plumb::shapes
