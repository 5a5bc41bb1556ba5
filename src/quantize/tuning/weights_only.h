#pragma once

#include "quantize/tuning/adjustments.h"

namespace plumb {

/// Rounds the weights to 4 bits with compensation, and then gives 8 bits to the layers where the
/// outputs gain most for each byte: until the model has the scheme's size, or the divergence that
/// the workspace's judging allows. With neither, the weights grow by a fixed share.
Tuned tune_weights_only(const Graph& graph, Layout layout, const Scheme& scheme,
                        Workspace& workspace);

}  // namespace plumb
