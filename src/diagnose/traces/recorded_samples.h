#pragma once

#include <memory>

#include "candidates/dumps/dump.h"
#include "data/samples.h"
#include "graph/graph.h"

namespace plumb::traces {

/// The dump's own inputs, for a user who gives none. The dump must outlive them. Fails unless each
/// input is there under its name, in a type that needs no scale.
std::unique_ptr<Samples> recorded_samples(const Graph& graph, const Dump& dump);

}  // namespace plumb::traces
