#pragma once

#include "quantize/plan.h"

namespace plumb {

/// Sets each layer's `bias_error` to the mean error of each of its channels, as it is once all
/// earlier layers are corrected.
///
/// Correcting the layers in turn would take a pass over the data for each. Instead all are
/// corrected at once, by subtracting running means during the run. Early layers converge first, and
/// later samples are weighted more, so that later layers converge to the corrected inputs.
void correct_biases(IntegerPlan& plan, Workspace& workspace);

}  // namespace plumb
