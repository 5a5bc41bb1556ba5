#pragma once

// The steps of tuning, in their order. The `Tuner` measures each, and undoes it where it harms.
// 1. The weights of dead channels are tamed, if they have up to 8 bits (channels/balancing.h).
// 2. Channels are balanced. The factors are folded into constants where they can be. After an
//    activation that no factor passes through, such as SiLU, they take a Mul
//    (channels/channel_groups.h).
// 3. With narrow weights, the first and the last layers get 8 bits.
// 4. The weights are rounded with compensation (weights/compensation.h).
// 5. Ranges stop clipping, unless the user has named a method of calibration.
// 6. Biases are corrected, unless the model is large and accurate already (bias_correction.h).
//
// Balancing and compensation are expected to help, and are kept unless they do more harm than
// chance explains. The other steps are kept only if they gain.

#include <vector>

#include "quantize/channels/channel_scaling.h"
#include "quantize/tuning/tuner.h"

namespace plumb {

/// What tuning did to the float graph. With the model, it is enough to make that graph again.
struct ChannelEdits {
  std::vector<Operand> inputs;  ///< The shapes with which the groups were found.
  std::optional<Taming> taming;
  GroupFactors factors;
};

struct Tuned {
  IntegerPlan plan;
  std::vector<TuningStep> steps;
  ChannelEdits edits;
  std::shared_ptr<const CalibratedGraph> untuned;
};

/// The groups whose channels tuning may scale.
std::vector<ChannelGroup> groups_to_tune(const ShapeWalk& shapes, const Layout& layout,
                                         const Scheme& scheme);

/// Calibrates a float32 graph on the workspace's samples, and tries each adjustment in turn.
Tuned calibrate_and_tune(const Graph& graph, Layout layout, const Scheme& scheme,
                         Workspace& workspace);

}  // namespace plumb
