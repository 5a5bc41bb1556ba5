#pragma once

#include <plumb/v1/diagnose.h>

namespace plumb::v1 {

/// Edits of a graph by name, made in this order. docs/surgery.md describes them.
struct ConvertOptions {
  std::vector<std::string> added_outputs = {};
  std::vector<std::string> inputs = {};                    ///< Tensors at which the graph is cut.
  std::vector<std::pair<std::string, Shape>> shapes = {};  ///< For inputs, by name.
  std::vector<std::string> replacements = {};  ///< Each "PATTERN=OPERATOR(attribute=value, ...)".
  bool fold = false;
  std::optional<int> opset = {};  ///< By default the source's, raised only if it must be.

  /// What replacements are checked on, by default random inputs, and integer ranges learned from.
  Data data = {};
  std::optional<double> min_sqnr_db = {};  ///< How well one must agree with its block. Default: 60.
  int threads = 0;                         ///< 0 is one for each available CPU.
  Progress progress = {};
};

/// Writes the model to `path` as ONNX, unless a replacement has not `passed`. A change of precision
/// is not checked.
PLUMB_API Report convert(const Source& model, const std::string& path,
                         const ConvertOptions& edits = {}, const BuildOptions& options = {});

}  // namespace plumb::v1
