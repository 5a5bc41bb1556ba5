#pragma once

#include <optional>

#include "compare/comparator.h"
#include "diagnose/floats/layer_kinds.h"
#include "diagnose/floats/length_change.h"
#include "precision/mixed_model.h"

namespace plumb {

/// Layers that recover the outputs when they compute in float32.
struct WideSet {
  LayerSet layers;
  SampleIds failing_samples;  ///< The few samples that made them necessary.
  double db = 0;              ///< With them wide, on the worst of all samples searched.
  size_t worst_sample = 0;
  bool is_minimal = true;  ///< False if the search ran out of trials or time, or went by kinds.
  double goal_db = 0;      ///< The goal's `db` or, if that was given up, its `modest_db`.
  /// The layers that are wide only so that a length comes out right, or keeps doing so.
  std::optional<LengthChange> length = {};
  /// Groups of the layers, worst first, that were not told apart since each only rounds.
  std::vector<LayerSet> diffuse = {};
  /// Those of all layers, on the failing samples, if there are enough of these to need them.
  LayerKinds kinds = {};
};

struct SearchGoal {
  double db = 0;
  SampleIds samples;
  size_t failing_sample = 0;   ///< One of them that misses the goal.
  LayerSet candidates;         ///< The layers that may be widened.
  LayerSet kept;               ///< Always wide, but not enough to pass the failing sample.
  bool only_suspects = false;  ///< Widens only layers near values that are out of range.
  /// The goal to settle for, if it takes a large part of the model to reach `db`.
  std::optional<double> modest_db = {};
  bool guards_lengths = false;  ///< Widens what decides a length, even if no sample's has changed.
};

/// Finds a set from which no layer can be dropped. Nothing, if even all candidates are not enough.
/// If the budget runs out, gives the last set that helped, or throws Stopped if there is none.
///
/// Measured ranges only suggest where to start; every set is tested by running it. So the result
/// omits layers whose overflow is harmless, and includes faulty layers whose ranges look normal.
std::optional<WideSet> find_wide_set(const MixedModel& model, Comparator& comparator,
                                     const SearchGoal& goal);

}  // namespace plumb
