#pragma once

#include <optional>
#include <string>

#include "formats/load_options.h"
#include "graph/model.h"

namespace plumb {

/// Reads a frozen GraphDef, binary or text, as a graph of ONNX's operators. Nothing if the file is
/// something else.
///
/// Its outputs are the tensors of `options`, as spelled there ("name" or "name:0") and in
/// TensorFlow's layout; or, if there are none, the tensors that nothing reads. Inside, a tensor
/// that is held with its channels first is called "name:nchw".
std::optional<Model> load_tensorflow(const std::string& path, const LoadOptions& options);

}  // namespace plumb
