#pragma once

#include <optional>

#include "quantize/plan.h"

namespace plumb {

/// A channel that is always zero may have any weights, and batch normalization often leaves it huge
/// ones, which then set the scale for all. They are brought down to the size of the others, and not
/// to zero, in case other data wakes the channel. Nothing, if there is none to bring down.
std::optional<Graph> tame_dead_channels(const CalibratedGraph& source);

/// Scales the channels between convolutions so as to minimize the estimated rounding error of the
/// first's weights, the tensor between them and the second's weights together. In float32 the graph
/// computes the same. Nothing, if it has no such channels.
std::optional<Graph> equalize(const CalibratedGraph& source, const Scheme& scheme);

}  // namespace plumb
