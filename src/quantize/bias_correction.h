#pragma once

#include "quantize/plan.h"

namespace plumb {

/// Sets each layer's `bias_error` to the mean error of each of its channels, as it is once all
/// earlier layers are corrected.
///
/// Correcting one layer after another would take a pass over the data for each. Here all are
/// corrected at once, by running means that are applied as the run goes: an early layer's settles
/// first, and later samples count for more, so the later layers follow.
void correct_biases(IntegerPlan& plan, Workspace& workspace);

}  // namespace plumb
