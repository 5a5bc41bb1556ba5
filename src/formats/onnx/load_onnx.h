#pragma once

#include <optional>
#include <string>

#include "graph/model.h"
#include "support/files.h"

namespace plumb {

/// Reads an ONNX model. Returns nothing if the file does not parse as one, and fails, naming the
/// file, if it does but breaks ONNX's rules.
std::optional<Model> load_onnx(const std::string& path, const Limits& limits = {},
                               FileAccess external_data = FileAccess::Map);

/// The same from memory, where it can have no external data.
std::optional<Model> read_onnx(std::span<const std::byte> bytes, const Limits& limits = {});

}  // namespace plumb
