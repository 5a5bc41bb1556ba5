#pragma once

// The node at which shapes fail to fit is rarely the one at fault. That one is found in three
// steps.
// 1. Find the sizes that the failing node would accept (mismatch.h), and follow each wrong one back
//    to where it was made (trail.h).
// 2. Try likely changes to the nodes on those trails and to other earlier nodes (repairs.h), and
//    likely sizes of the inputs (resizing.h). Work out all shapes again for each.
// 3. Prefer the change that gets furthest, then the one that agrees best with the declared shapes,
//    and then the commoner mistake. Go on from there, so that independent faults are each found.
//
// A confirmed change makes the shapes fit, which does not show that the numbers are right. Shapes
// alone cannot always tell which side is wrong, so a finding also names another node that would do
// as well.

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
ShapeDiagnosis explain_failure(const ShapeWalk& walk);

/// Compares the model's declared shapes with those inferred by a walk that does not fail. A
/// difference is a finding if using the declared shape breaks a later node, and otherwise a note.
ShapeDiagnosis check_declared_shapes(const ShapeWalk& walk);

/// The walk again, without the node at which it fails.
ShapeWalk skipping_failure(const ShapeWalk& walk);

/// The computed values whose shapes contradict their declarations, in running order.
std::vector<ValueId> contradicted_values(const ShapeWalk& walk);

}  // namespace plumb::shapes
