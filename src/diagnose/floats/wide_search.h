#pragma once

#include <optional>

#include "compare/comparator.h"
#include "precision/mixed_model.h"

namespace plumb {

/// Layers that recover the outputs when they compute in float32.
struct WideSet {
  LayerSet layers;
  SampleIds failing_samples;  ///< The few samples that made them necessary.
  double db = 0;              ///< With them wide, on the worst of all samples searched.
  size_t worst_sample = 0;
  bool is_minimal = true;  ///< False if the search ran out of trials.
};

struct SearchGoal {
  double db = 0;
  SampleIds samples;
  size_t failing_sample = 0;   ///< One of them that misses the goal.
  LayerSet candidates;         ///< The layers that may be widened.
  LayerSet kept;               ///< Always wide, but not enough to pass the failing sample.
  bool only_suspects = false;  ///< Widens only layers near values that are out of range.
};

/// Finds a set from which no layer can be dropped. Nothing, if even all candidates are not enough.
///
/// Measured ranges only suggest where to start; every set is tested by running it. So the result
/// omits layers whose overflow is harmless, and includes faulty layers whose ranges look normal.
std::optional<WideSet> find_wide_set(const MixedModel& model, Comparator& comparator,
                                     const SearchGoal& goal);

}  // namespace plumb
