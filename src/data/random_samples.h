#pragma once

#include <memory>
#include <vector>

#include "data/input_spec.h"
#include "data/open_samples.h"

namespace plumb {

/// Seeded inputs that a model can run on: masks are all ones, and indices stay inside the tables
/// that they index. Dynamic dimensions get small defaults, with a note.
std::unique_ptr<OpenedSamples> random_samples(const Graph& graph,
                                              const std::vector<InputSpec>& inputs, size_t count);

}  // namespace plumb
