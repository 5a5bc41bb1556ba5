#pragma once

// What the page draws of a network, beyond what the JSON report says.

#include <string>
#include <vector>

#include "compare/layers.h"
#include "support/json.h"

namespace plumb {

/// The nodes in running order, each with the positions of those that read it.
Json outline_of(const Graph& graph);

/// A typed graph, and the nodes and tensors to chart in it.
struct ModelState {
  std::string name;  ///< Such as "before". Empty if there is only one.
  Graph real;        ///< The float graph that `typed` was made from. It is run in float32.
  Graph typed;
  std::vector<std::string> nodes;  ///< The first few have their tensors drawn.
  std::string tensor;              ///< The tensor that decides the verdict, which is also drawn.
  std::vector<LayerRow> layers;    ///< If empty, `measure_state` measures them.
};

/// Runs both graphs on all the samples, for their layers, scales and tensor details.
Json measure_state(const ModelState& state, Workspace& workspace);

}  // namespace plumb
