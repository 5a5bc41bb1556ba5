#pragma once

// How the cause of a float model's failure is found.
// 1. Recover the outputs. On the worst sample, layers are widened to float32 until it passes: first
//    those that touch values too large for the format, then those that touch very small ones, and
//    then all (wide_search.h).
// 2. Shrink. Groups of layers, and at last single ones, are narrowed again wherever the sample
//    still passes. Any other sample that then fails joins the search. What is left is grown to pass
//    clearly, where a few more layers do that.
// 3. Separate. Each connected region that is left is one fault. Regions that one constant breaks
//    are merged, and so are those that each lose only a little precision (faults.h).
// 4. Put one effect back. With everything repaired, overflow, underflow or rounding alone is
//    applied to the region's tensors. Bisection finds the first tensor at which that brings the
//    failure back, and its layer is blamed (region_probe.h, and the rules in causes/).
// 5. Merge the faults that repeat one problem (repeats.h).
//
// Three cases are not searched layer by layer: outputs that change their length (length_change.h),
// rounding to which every layer adds a little (ordinary_rounding.h), and a fault in very many
// blocks (layer_kinds.h).

#include <optional>
#include <vector>

#include "compare/comparator.h"
#include "compare/finding.h"
#include "precision/mixed_model.h"

namespace plumb {

/// Why a float model fails, worst first. `reference` is the float32 original of one that is narrow.
std::vector<Finding> find_float_causes(const MixedModel& model, Comparator& comparator,
                                       Score failure, const std::optional<Graph>& reference,
                                       const FindingListener& listener = {});

}  // namespace plumb
