#pragma once

// The integer convolutions that have kernels of their own. Each function takes an IntegerLayer, and
// returns false, having done nothing, if its kernel does not suit it.

#include "engine/cpu/lower.h"
#include "kernels/integer_weights.h"
#include "ops/nn/window.h"

namespace plumb {

bool lower_sliding_depthwise(Lowering& lowering, const Trace::Step& step, const Window& window);

/// `direct` is the scheme that the layer would otherwise run on.
bool lower_integer_winograd(Lowering& lowering, const Trace::Step& step, const Window& window,
                            const IntegerScheme& direct);

}  // namespace plumb
