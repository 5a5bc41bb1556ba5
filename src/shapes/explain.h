#pragma once

#include <string>
#include <vector>

#include "compare/finding.h"
#include "ops/shape_walk.h"

namespace plumb::shapes {

struct ShapeDiagnosis {
  std::vector<Finding> findings;
  std::vector<std::string> notes;
  bool is_confirmed = true;  ///< Whether undoing what the findings blame makes all shapes fit.
};

/// One finding for each independent reason why `walk` fails, on the node that made the wrong size.
/// The suspects are the nodes along the trail of that size, and the inputs; the one is blamed
/// whose correction lets the walk go furthest and agree best with the shapes that are declared.
ShapeDiagnosis explain_failure(const ShapeWalk& walk);

/// Compares the shapes that the model declares with those of a walk that does not fail. One that
/// differs is a finding if believing it breaks a later node, and otherwise a note.
ShapeDiagnosis check_declared_shapes(const ShapeWalk& walk);

/// The walk again, without the node at which it fails.
ShapeWalk skipping_failure(const ShapeWalk& walk);

/// The computed values whose shapes contradict their declarations, in running order.
std::vector<ValueId> contradicted_values(const ShapeWalk& walk);

}  // namespace plumb::shapes
