#pragma once

// RandomNormal, RandomUniform and their Like forms. Two runs can be compared only if they draw the
// same numbers, so in a graph as it is read, a node's noise depends on nothing but its name, its
// seed and the element's place. What runs a model for its results calls `with_fresh_noise`.
//
// The numbers are not those of any other runtime.

#include <string_view>

#include "graph/graph.h"

namespace plumb {

/// The attribute in which a node carries its name. It is plumb's own, and is never exported.
inline constexpr std::string_view kNoiseStream = "plumb_stream";

bool draws_noise(const OpSpec& spec);

/// The graph with nodes that draw new numbers in every run, from any number of threads. One with a
/// `seed` gives the same series of draws after each call of this, and one without does not.
Graph with_fresh_noise(Graph graph);

/// Fails if a node draws noise, which another runtime would draw differently.
void require_no_noise(const Graph& graph);

}  // namespace plumb
