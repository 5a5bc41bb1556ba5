#pragma once

#include "graph/graph.h"

namespace plumb {

/// Exporters write a tied embedding table twice, once transposed for the product that gives the
/// logits. This makes that product read the table through a Transpose, which an engine never runs.
Graph tie_embeddings(Graph graph);

}  // namespace plumb
