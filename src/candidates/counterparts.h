#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace plumb {

/// Pairs the inputs, or the outputs, of a model and its reference. Each of `wanted` gets the place
/// of its namesake among `given`. If the lists are equally long, those that are left on both sides
/// are paired in order. Any other gets kNone.
std::vector<size_t> find_counterparts(std::span<const std::string> wanted,
                                      std::span<const std::string> given);

/// kNone is passed over.
std::vector<std::string> value_names(const Graph& graph, const std::vector<ValueId>& ids);

}  // namespace plumb
