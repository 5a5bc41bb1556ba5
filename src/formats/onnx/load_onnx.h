#pragma once

#include <optional>
#include <string>

#include "formats/load_options.h"
#include "graph/model.h"

namespace plumb {

/// Reads an ONNX model. Returns nothing if the file does not parse as one, and fails, naming the
/// file, if it does but breaks ONNX's rules.
std::optional<Model> load_onnx(const std::string& path, const LoadOptions& options);

/// The same from memory, where it can have no external data.
std::optional<Model> read_onnx(std::span<const std::byte> bytes, const Limits& limits = {});

}  // namespace plumb
