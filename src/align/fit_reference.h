#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace plumb {

/// The reference with the inputs and outputs of `model`, as far as a conversion changes them: their
/// order, channels first or last, axes of size 1, levels for reals, and a decoder's positions. Its
/// outputs are reals. Each change of layout gets a note.
Graph fit_reference(Graph reference, const Graph& model, std::vector<std::string>& notes);

}  // namespace plumb
