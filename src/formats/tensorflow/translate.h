#pragma once

#include "formats/load_options.h"
#include "formats/tensorflow/graph_def.h"
#include "graph/model.h"

namespace plumb::tensorflow {

/// The part of `graph` that computes the chosen outputs, or else its likely ones, as it runs
/// for inference.
Model translate(const GraphDef& graph, const LoadOptions& options);

}  // namespace plumb::tensorflow
