#pragma once

#include <random>

#include "graph/graph.h"

namespace plumb {

// Random values that can stand in for a model's inputs and weights.

/// A shareable replacement for an input. Inputs are the user's data, so this also replaces
/// integers, as token ids reveal text, and small tensors, whose mean and deviation reveal their
/// values.
Tensor disguised_input(const Graph& graph, ValueId id, const Tensor& original,
                       std::mt19937& random);

/// The graph with a shareable replacement for each of its weights. Names, shapes, indices,
/// infinities, NaNs and constants of one number are kept.
Graph randomized(const Graph& graph, std::mt19937& random);

/// Inputs of the same shapes, without the patterns of these, such as equal or symmetric values.
/// Integers are only shuffled, so that indices stay in range.
Tensors other_inputs(const Graph& graph, const Tensors& inputs);

}  // namespace plumb
