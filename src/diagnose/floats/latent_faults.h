#pragma once

#include "diagnose/floats/choose_repairs.h"

namespace plumb {

/// Whether a typed graph gives NaN or infinity on zero or fully masked inputs, where float32 does
/// not: an epsilon has vanished or a mask has become infinite, whether the samples show it or not.
bool has_latent_fault(const Graph& typed, const StressTest& stress);

/// Adds remedies for such faults to `repair`, keeping the user's `samples` at `needed_db` and
/// harming no derived one. Returns whether it has changed anything. Harm has to be ruled out
/// because scaling a norm's input up spends the room that loud inputs need, and raising its epsilon
/// distorts quiet ones. If no edit is harmless, float32 nodes are used or, where those are not
/// allowed, the fault is left.
bool repair_latent_faults(FloatRepair& repair, const SampleIds& samples, double needed_db,
                          const RepairJudges& judges);

}  // namespace plumb
