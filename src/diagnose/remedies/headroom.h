#pragma once

// A few more float32 nodes, for data that is louder than the samples.

#include <vector>

#include "diagnose/floats/choose_repairs.h"
#include "diagnose/floats/overflow_margin.h"

namespace plumb {

/// The repair's narrow tensors, tightest first. Of those nearer to overflow than `factor`, it
/// leaves out any that can be made to overflow without taking the outputs under `needed_db`, as the
/// cube in a GELU can.
std::vector<Headroom> find_risks(const FloatRepair& repair, Comparator& comparator,
                                 const RangeStatistics& narrow_run, double factor,
                                 double needed_db);

/// Widens the layers around the first of `risks`, as far as two more nodes go, if that gains
/// anything. Returns how many of them it covered.
size_t buy_headroom(FloatRepair& repair, const std::vector<Headroom>& risks, const LayerSet& pinned,
                    double factor);

}  // namespace plumb
