#pragma once

#include <optional>
#include <string>
#include <vector>

#include "diagnose/floats/faults.h"
#include "diagnose/remedies/remedies.h"

namespace plumb {

struct RepairOptions {
  bool allows_float32 = true;
  bool allows_edits = true;  ///< Clamping, raising and rescaling constants.
  double headroom = 2;       ///< The factor by which narrow tensors should stay below overflow.
};

/// One thing that was done to the model.
struct Change {
  Method method = Method::Float32;
  std::optional<Cause> cause;  ///< Absent for headroom.
  std::string node;            ///< The node that was blamed.
  std::string description;
  std::vector<std::string> nodes;  ///< Those that it puts in float32.
};

struct Repair {
  MixedModel model;  ///< With the constants edited.
  LayerSet wide;
  std::vector<Change> changes;

  /// The faults that are left, since only float32 nodes cure them and those are not allowed.
  std::vector<Fault> uncured;

  Graph lowered() const { return model.lowered(wide); }
};

/// Chooses a repair for each fault, trying each choice on the failing samples. `ranges` are the
/// model's in float32.
Repair choose_repairs(const MixedModel& model, Comparator& comparator, const WideSet& wide,
                      const std::vector<Fault>& faults, RangeStatistics ranges, double goal_db,
                      const RepairOptions& options);

}  // namespace plumb
