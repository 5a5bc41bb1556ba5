#pragma once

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
