#pragma once

#include "quantize/plan.h"

namespace plumb {

/// Sets each layer's `bias_error` to the mean error of each of its channels, as far as its
/// activation passes that on, and as it is once all earlier layers are corrected. Several samples
/// go through the model side by side, one layer at a time, so that this takes a single pass.
void correct_biases(IntegerPlan& plan, Workspace& workspace);

}  // namespace plumb
