#pragma once

#include <string>
#include <vector>

#include "tensor/dtype.h"

namespace plumb {

class Graph;

/// The nodes that would have to be pinned, in a graph that is otherwise narrow.
std::vector<std::string> float32_nodes_of(const Graph& graph);

/// The trtexec command that builds a typed model as it is typed: TensorRT 10 and later.
std::string trtexec_strongly_typed(const std::string& model_path);

/// The trtexec command for TensorRT 8.4 to 10, which choose types themselves unless layers are
/// pinned. `format` is the narrow type of the other layers.
std::string trtexec_with_pinned_layers(const std::string& model_path, DType format,
                                       const std::vector<std::string>& float32_nodes);

/// Those of the names that trtexec would misread in a list of layers.
std::vector<std::string> unspeakable_to_trtexec(const std::vector<std::string>& names);

}  // namespace plumb
