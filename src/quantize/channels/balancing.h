#pragma once

// Choosing the factors by which channels are multiplied. A tensor has one scale, so a quiet channel
// beside a loud one is rounded coarsely. Making it louder cures that, but shrinks the weights that
// read it, which are then rounded more coarsely in turn. Between a norm and a product this is
// SmoothQuant (Xiao et al., 2023), and between two convolutions cross-layer equalization (Nagel et
// al., 2019).

#include <optional>

#include "quantize/channels/channel_scaling.h"
#include "quantize/tuning/profiles.h"

namespace plumb {

/// Shrinks the weights of channels that are zero on all calibration data. Batch normalization often
/// leaves these huge, and they then set the scale for all channels. They shrink to the size of the
/// others, not to zero, in case other data activates the channel. Nothing, if none needs it.
std::optional<Taming> tame_dead_channels(const CalibratedGraph& source,
                                         std::span<const ChannelGroup> groups,
                                         const Profiles& profiles);

/// For each group, the factors that minimize the estimated rounding error of its tensors and of the
/// weights on both sides. A group gets none if they would gain little.
GroupFactors balance_channels(const CalibratedGraph& source, std::span<const ChannelGroup> groups,
                              const Profiles& profiles, const Scheme& scheme);

}  // namespace plumb
