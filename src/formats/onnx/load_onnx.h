#pragma once

// Nodes are named and sorted, and local functions are inlined (prepare.h). An initializer that is
// also an input is taken as a constant, and Constant nodes and sparse tensors become dense
// constants. Declared shapes are binding only for inputs. Training information, and the doc strings
// and metadata of nodes and tensors, are not kept.
//
// With FileAccess::Map, the large raw tensors of the main graph stay in the file until they are
// packed, so a run holds its weights once. Lists of numbers, 4-bit elements and the tensors of
// bodies are read at once.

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
