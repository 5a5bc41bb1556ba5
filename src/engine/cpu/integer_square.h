#pragma once

// The integer convolutions that have kernels of their own. Each function takes an IntegerLayer.

#include "engine/cpu/lower.h"
#include "kernels/integer_depthwise.h"
#include "kernels/integer_weights.h"
#include "ops/nn/window.h"

namespace plumb {

/// Whether the layer is depthwise, and suits IntegerDepthwise. The next two require that.
bool is_sliding_depthwise(Lowering& lowering, const Trace::Step& step, const Window& window);
IntegerDepthwise sliding_depthwise(Lowering& lowering, const Trace::Step& step,
                                   const Window& window);
void lower_sliding_depthwise(Lowering& lowering, const Group& group, const Window& window);

/// Returns false, having done nothing, if the method does not suit the layer. `direct` is the
/// scheme that it would otherwise run on.
bool lower_integer_winograd(Lowering& lowering, const Group& group, const Window& window,
                            const IntegerScheme& direct);

}  // namespace plumb
