#pragma once

// What trtexec has to be told about a typed graph. The commands that plumb prints and those that it
// runs are both made from these parts.

#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace plumb {

/// Whether a float32 node becomes several TensorRT layers that compute. Only one of them gets the
/// node's name, so the others cannot be pinned.
bool is_partly_pinnable(const Graph& graph, const Node& node);

/// The float32 nodes that the flags from `trtexec_pins` cannot keep entirely in float32.
std::vector<std::string> unpinnable_nodes_of(const Graph& graph);

/// The flags that make TensorRT 8.4 to 10 keep a mixed-precision graph's float32 nodes in float32.
std::vector<std::string> trtexec_pins(const Graph& graph);

/// For each input, whether TensorRT takes it for a shape tensor: a few integers that set a size.
std::vector<bool> shape_tensor_inputs(const Graph& graph);

/// The --shapes flag, or nothing if the graph needs none. It holds the shapes of dynamic inputs and
/// the values of shape tensors. Unknown values are given as 1.
std::string trtexec_shapes(const Graph& graph, std::span<const Operand> inputs);

/// A shell command that builds the file at `model_path`, which holds `graph`, and saves the engine.
std::string trtexec_command(const std::string& model_path, const Graph& graph,
                            std::vector<std::string> flags);

/// A note to print after such commands if their --shapes are guesses. Otherwise empty.
std::string advice_on_shapes(const Graph& graph);

}  // namespace plumb
