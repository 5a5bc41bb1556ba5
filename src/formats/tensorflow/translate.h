#pragma once

#include "formats/tensorflow/graph_def.h"
#include "graph/model.h"

namespace plumb::tensorflow {

/// The part of `graph` that computes `outputs`, or its likely outputs if there are none, as it runs
/// for inference.
Model translate(const GraphDef& graph, const std::vector<std::string>& outputs);

}  // namespace plumb::tensorflow
