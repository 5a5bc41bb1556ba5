#pragma once

// Edits of a graph's inputs and outputs, and the folding that fixed inputs allow.

#include <string>
#include <vector>

#include "graph/graph.h"

namespace plumb {

/// Makes inputs of the named tensors, and drops what is then not needed, old inputs included.
Graph cut_at(const Graph& graph, const std::vector<std::string>& names);

/// Adds the named tensors to the outputs.
Graph add_outputs(const Graph& graph, const std::vector<std::string>& names);

/// Gives inputs the sizes in `shapes`, each "[NAME=]1x3x224x224".
Graph fix_input_shapes(const Graph& graph, const std::vector<std::string>& shapes);

/// Folds constants and, if every input has a fixed shape, all arithmetic on shapes too.
Graph fold_with_shapes(const Graph& graph);

}  // namespace plumb
