#pragma once

#include <optional>
#include <string>

#include "graph/model.h"

namespace plumb {

/// Reads an ONNX model. Returns nothing if the file does not parse as one, and fails, naming the
/// file, if it does but breaks ONNX's rules.
std::optional<Model> load_onnx(const std::string& path);

}  // namespace plumb
