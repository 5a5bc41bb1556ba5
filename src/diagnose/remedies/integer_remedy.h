#pragma once

// Repairs of an integer model that need no wider layer.

#include <memory>
#include <vector>

#include "diagnose/check_result.h"
#include "quantize/plan.h"

namespace plumb {

class IntegerUnderTest;

/// Another runtime rounds a little differently, so a repair aims this far above the pass mark.
inline constexpr double kIntegerAimDb = 0.7;

/// A change that costs no speed is kept if it raises the score by this much.
inline constexpr double kWorthwhileGainDb = 2;

/// A plan that is being repaired.
struct IntegerRepair {
  const IntegerUnderTest& model;  ///< As it was at first.
  Verdict before;                 ///< Its verdict, on the samples that the search may see.
  bool has_further_test = false;  ///< If so, reaching the pass mark may not be enough.
  bool allows_float = true;
  IntegerPlan plan;
  std::vector<Change> changes;

  // Set once the plan is calibrated on other samples than the model was.
  std::unique_ptr<const Samples> new_samples;
  std::unique_ptr<Workspace> new_calibration;

  /// The samples on which `plan` is calibrated.
  Workspace& calibration() const;

  /// Whether a quantizer that alone gives a score of `db` is harmful enough to be worth changing.
  bool matters(double db) const {
    constexpr double kHarmlessDb = 12;
    return db < before.goal_db() + kHarmlessDb;
  }
};

/// Tries changes to the plan, and keeps those that measurably improve the score.
using IntegerRemedy = void (*)(IntegerRepair& repair);

/// Takes every range from the samples that judge the model, if the calibration data is unlike them.
void recalibrate(IntegerRepair& repair);

/// Has the convolutions after a harmful Concat read its parts, which then keep their own scales.
void split_concats(IntegerRepair& repair);

/// Gives each harmful tensor the range of whichever method suits it best.
void improve_ranges(IntegerRepair& repair);

/// Stops rounding the harmful tensors that only pass between layers, such as the inputs of a
/// residual Add. The nodes that read them then compute in floats, which most runtimes fuse into the
/// layer.
void leave_unrounded(IntegerRepair& repair);

}  // namespace plumb
