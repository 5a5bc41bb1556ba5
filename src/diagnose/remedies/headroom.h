#pragma once

// Keeps a few more nodes in float32, in case real data gives larger values than the samples do.

#include <vector>

#include "diagnose/floats/choose_repairs.h"
#include "diagnose/floats/overflow_margin.h"

namespace plumb {

/// The repair's narrow tensors, nearest to overflow first. Of those within `factor` of overflow,
/// omits any whose simulated overflow leaves the outputs at `needed_db` or better, such as the cube
/// in a GELU.
std::vector<Headroom> find_risks(const FloatRepair& repair, Comparator& comparator,
                                 const RangeStatistics& narrow_run, double factor,
                                 double needed_db);

/// The tensors that a check warns of: those within `kNearOverflowFactor` of overflow, unless that
/// has been shown to do no harm.
std::vector<Headroom> find_near_overflows(const FloatRepair& repair, Comparator& comparator,
                                          const RangeStatistics& narrow_run, double needed_db);

/// Widens the layers around the first few `risks`, adding at most two float32 nodes, if that raises
/// the headroom appreciably. Returns how many risks it covered.
size_t buy_headroom(FloatRepair& repair, const std::vector<Headroom>& risks, const LayerSet& pinned,
                    double factor);

}  // namespace plumb
