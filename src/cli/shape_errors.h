#pragma once

#include <vector>

#include "cli/command.h"
#include "compare/finding.h"
#include "data/samples.h"

namespace plumb::cli {

/// The first of the first `most` samples whose shapes do not fit the graph, or else the first one.
Sample telling_sample(const Graph& graph, const Samples& samples, size_t most);

/// What `inspect` would say of the model and data in `arguments`, for a command that has failed
/// because shapes do not fit. Empty if that cannot be told without running the model.
std::vector<Finding> explain_shape_error(const Arguments& arguments);

}  // namespace plumb::cli
