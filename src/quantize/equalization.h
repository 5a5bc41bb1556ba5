#pragma once

#include <optional>

#include "quantize/plan.h"

namespace plumb {

/// Shrinks the weights of channels that are zero on all calibration data. Batch normalization often
/// leaves these huge, and they then set the scale for all channels. They shrink to the size of the
/// others, not to zero, in case other data activates the channel. Nothing, if none needs it.
std::optional<Graph> tame_dead_channels(const CalibratedGraph& source);

/// Scales the channels between convolutions so as to minimize the estimated rounding error of the
/// first's weights, the tensor between them and the second's weights together. In float32 the graph
/// computes the same. Nothing, if it has no such channels.
std::optional<Graph> equalize(const CalibratedGraph& source, const Scheme& scheme);

}  // namespace plumb
