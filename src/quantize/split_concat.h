#pragma once

#include <optional>

#include "compare/range_statistics.h"

namespace plumb {

/// Has each convolution that reads a Concat of channels read the parts instead, each with its share
/// of the weights, and add up the results. The parts then keep their own scales, and there are no
/// more multiplications than before. Nothing, if anything else reads the Concat.
std::optional<Graph> split_concat(const Graph& graph, ValueId joined,
                                  const RangeStatistics& shapes);

}  // namespace plumb
