#pragma once

// Hashes by which a model and its data are recognized when they are met again.

#include <cstdint>

#include "data/samples.h"
#include "graph/graph.h"

namespace plumb {

/// Of all that the graph computes.
uint64_t fingerprint_of(const Graph& graph);

uint64_t fingerprint_of(const Tensors& tensors);

/// Of the number of samples, and of the first and the last.
uint64_t fingerprint_of(const Samples& samples);

}  // namespace plumb
