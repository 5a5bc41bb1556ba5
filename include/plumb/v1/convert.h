#pragma once

#include <plumb/v1/diagnose.h>

namespace plumb::v1 {

/// Edits of a graph by name, made in this order. docs/shape-errors.md describes them.
struct ConvertOptions {
  std::vector<std::string> added_outputs = {};
  std::vector<std::string> inputs = {};                    ///< Tensors at which the graph is cut.
  std::vector<std::pair<std::string, Shape>> shapes = {};  ///< For inputs, by name.
  std::vector<std::string> replacements = {};  ///< Each "PATTERN=OPERATOR(attribute=value, ...)".
  bool fold = false;
  std::optional<int> opset = {};  ///< By default the source's, raised only if it must be.

  /// What the result is checked on, and integer ranges are learned from. Without it, only
  /// replacements are checked, on random inputs.
  Data data = {};
  /// The pass mark. By default the precision's, and 60 for a replacement.
  std::optional<double> min_sqnr_db = {};
  int threads = 0;  ///< 0 is one for each available CPU.
  Progress progress = {};
  std::optional<Source> reference = {};  ///< The original from which the model was made.
  bool force = false;                    ///< Write the model even if it fails.
  std::string calibration_cache = {};    ///< A file for the scales, in TensorRT's form.
  JudgeOptions judge = {};
};

/// Writes the model to `path` as ONNX, unless the verdict is Fail. A change of precision without
/// data is Inconclusive. For a mere translation without data, `passed` says only that the model was
/// written.
PLUMB_API Report convert(const Source& model, const std::string& path,
                         const ConvertOptions& edits = {}, const BuildOptions& options = {});

}  // namespace plumb::v1
