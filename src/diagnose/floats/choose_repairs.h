#pragma once

#include <optional>
#include <string>
#include <vector>

#include "diagnose/floats/faults.h"
#include "diagnose/repair.h"

namespace plumb {

/// A float model with the remedies for its faults.
struct FloatRepair {
  MixedModel model;  ///< With the constants edited.
  LayerSet wide;
  std::vector<Change> changes;

  /// The faults that are left, since only float32 nodes cure them and those are not allowed.
  std::vector<Fault> uncured;

  Graph lowered() const { return model.lowered(wide); }
};

/// Chooses a repair for each fault, trying each choice on the failing samples. `ranges` are the
/// model's in float32.
FloatRepair choose_repairs(const MixedModel& model, Comparator& comparator, const WideSet& wide,
                           const std::vector<Fault>& faults, RangeStatistics ranges, double goal_db,
                           const RepairOptions& options);

}  // namespace plumb
