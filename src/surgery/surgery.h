#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "surgery/replace.h"

namespace plumb {

/// Edits of a graph by name. They are made in this order.
struct Surgery {
  std::vector<std::string> added_outputs;
  std::vector<std::string> new_inputs;  ///< Tensors at which the graph is cut.
  std::vector<std::string> shapes;      ///< Each "[NAME=]1x3x224x224".
  ReplaceOptions replace;
  bool fold = false;
  bool force = false;  ///< The graph is wanted even if a replacement is wrong.
};

/// Gives samples for a graph's inputs, which a cut may have changed. It is called only if there is
/// a replacement to check.
using OpenSamples = std::function<const Samples&(const Graph&)>;

/// If the result has findings, its graph is finished only under `force`.
ReplaceResult operate(Graph graph, const Surgery& surgery, const OpenSamples& open,
                      ThreadPool& pool, ProgressCallback progress = {});

}  // namespace plumb
