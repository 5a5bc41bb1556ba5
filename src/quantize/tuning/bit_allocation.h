#pragma once

#include "quantize/tuning/tuner.h"

namespace plumb {

/// Fails if the plan is over its scheme's size even before any layer is widened.
void require_size_within_reach(const IntegerPlan& plan);

/// Measures on `samples` what each 4-bit layer alone does to the outputs, and gives 8 bits to those
/// that gain most for each byte. See `tune_weights_only` for when it stops.
TuningStep allocate_bits(IntegerPlan& plan, Workspace& workspace, const SampleIds& samples);

}  // namespace plumb
