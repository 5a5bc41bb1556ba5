#pragma once

#include <string>
#include <vector>

#include "quantize/tuning/adjustments.h"

namespace plumb {

struct Quantized {
  IntegerPlan plan;
  std::vector<TuningStep> steps;
  std::vector<std::string> notes;
  ChannelEdits edits;
};

/// The float32 graph that is calibrated.
Graph prepare_to_quantize(const Graph& model, const Scheme& scheme);

/// Calibrates `model` on the workspace's samples and, unless the scheme forbids it, tunes it. Each
/// adjustment is measured, and undone where it harms. Fails if the model is already quantized, or
/// has nothing that could be.
Quantized quantize(const Graph& model, const Scheme& scheme, Workspace& workspace);

/// The same for a graph that is prepared already.
Quantized quantize_prepared(const Graph& graph, const Scheme& scheme, Workspace& workspace);

}  // namespace plumb
