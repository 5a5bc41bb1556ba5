#pragma once

#include <functional>

#include "diagnose/integers/check.h"

namespace plumb {

struct IntegerFixOptions {
  std::optional<double> min_sqnr_db;
  bool allows_float = true;

  /// A further test of a result, such as its accuracy. While it fails, the goal is raised.
  std::function<bool(const Graph&)> is_acceptable;
};

struct IntegerChange {
  std::string method;  ///< "range", "split", "config", "int16" or "float32".
  Cause cause = Cause::PrecisionLoss;
  std::string node;  ///< For a flag of a config, the one that it changes most.
  std::string description;
};

struct IntegerFix {
  std::string precision;
  double pass_mark_db = 0;
  Verdict before;

  /// It passes, and ruins no sample. Absent if no repair was found.
  std::optional<IntegerPlan> plan;
  Verdict after;
  std::vector<IntegerChange> changes;

  /// Of the layers with weights, and their MACs, those that are wider than the scheme.
  std::vector<std::string> wide_layers;
  size_t layer_count = 0;
  double wide_mac_share = 0;

  std::vector<Finding> findings;  ///< Without a repair, what stands in the way.
};

/// Reaches the pass mark at the least cost in MACs that it finds: by better ranges, then by
/// splitting a Concat, and then with 16 bits or float for the fewest layers. For a TIDL config, it
/// changes only what that can say. `calibration` holds the samples on which `plan` was calibrated;
/// `workspace` those on which it is judged.
IntegerFix fix_planned(const Graph& model, IntegerPlan plan, Workspace& calibration,
                       Workspace& workspace, const IntegerFixOptions& options);

}  // namespace plumb
