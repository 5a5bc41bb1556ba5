#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/model.h"
#include "support/file_guard.h"

namespace plumb {

struct SaveOptions {
  /// With more bytes of constants than this, the large ones go into a second file, PATH.data. An
  /// ONNX file cannot reach 2 GiB.
  uint64_t most_embedded_bytes = 2'000'000'000;

  FileGuard* guard = nullptr;  ///< If there is one, it is asked before that file is written.
};

/// Writes the model as ONNX, at its graph's opset, whole or not at all. Returns notes on what ONNX
/// cannot express. Pass the graph through `raise_opset(graph, required_opset(graph))` first. The
/// shapes of inner tensors are left out, since they go stale.
std::vector<std::string> save_onnx(const Model& model, const std::string& path,
                                   const SaveOptions& options = {});

}  // namespace plumb
