#pragma once

// Where a model computes something other than its reference, and not just more coarsely.
//
// The two are first aligned (align/model_alignment.h). A span between paired tensors is suspect if
// it is worse than rounding makes it (`ModelPair::sound_db`). The reference's attributes, constants
// and operators are then tried in it one at a time, to name what differs (explain_span.h). A
// difference is reported only if the outputs gain from the reference's version. A module cannot be
// run in part, so against one every difference is reported, however little it matters.

#include "compare/comparator.h"
#include "diagnose/check.h"
#include "diagnose/models/explain_span.h"

namespace plumb {

/// One fault, in each place that has it.
struct Difference {
  std::vector<ModelSpan> spans;
  std::vector<std::optional<NodeEdit>> edits;  ///< For each span, if one edit makes it right.
};

struct Differences {
  std::vector<Difference> faults;  ///< Those that the outputs suffer from, in running order.
  Score before;
  Score after;  ///< With the reference's version of them all.
};

/// Confirms each by putting the reference's version in. `before` is the score of the pair's model.
Differences find_differences(const ModelPair& pair, Comparator& comparator, const Score& before);

std::vector<Finding> findings_of(const ModelPair& pair, const Differences& differences);

struct Mended {
  Graph graph;
  std::vector<Change> changes;
  Verdict before;
};

/// The model with the reference's attributes, constants or nodes where it differs from it. Nothing
/// if it does not, or the reference is a module, which has none to give. `only_constants` leaves
/// out what would take new nodes.
std::optional<Mended> mend_differences(EngineUnderTest& model, bool only_constants);

}  // namespace plumb
