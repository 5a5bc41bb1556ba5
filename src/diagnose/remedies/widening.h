#pragma once

#include <optional>
#include <span>
#include <vector>

#include "diagnose/integers/planned.h"

namespace plumb {

/// The multiply-accumulates of each of the plan's layers, on the first sample.
std::vector<double> layer_macs(const IntegerPlan& plan, Workspace& workspace);

/// Whether a layer's weights or input have more bits than the scheme gives.
bool is_wide(const IntegerPlan& plan, size_t layer);

struct WidenedQuantizer {
  const Effect* effect = nullptr;
  NumberFormat format;
};

struct Widening {
  IntegerPlan plan;
  std::vector<WidenedQuantizer> quantizers;
  double db = 0;
};

/// Widens the quantizers that remove the most error for the MACs that they take out of the narrow
/// format: to 8 or else 16 bits if that is enough, and else the worst to float. Nothing, if none
/// reaches the goal.
std::optional<Widening> widen_quantizers(const PlannedQuantizers& quantizers,
                                         const Sensitivity& sensitivity,
                                         std::span<const double> macs, bool allows_float,
                                         double goal_db);

}  // namespace plumb
