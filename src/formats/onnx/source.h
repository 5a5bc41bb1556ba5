#pragma once

#include <memory>
#include <string>

#include "graph/graph.h"

namespace plumb {

namespace onnx {
class ModelProto;
}

/// An ONNX file as its author wrote it, fields that plumb does not know included. Another runtime
/// is given this and not plumb's reading of it, which might lack whatever provokes a bug.
class OnnxSource {
 public:
  /// Null if the file is not ONNX, or if it and its external weights would not fit in one file.
  static std::unique_ptr<OnnxSource> open(const std::string& path, const Limits& limits);

  explicit OnnxSource(std::unique_ptr<onnx::ModelProto> model);
  OnnxSource(const OnnxSource&) = delete;
  OnnxSource& operator=(const OnnxSource&) = delete;
  ~OnnxSource();

  /// Writes the file with the inputs and outputs of `cut`, a part of the graph that was read from
  /// it. Unless that only adds outputs, what they do not need is left out. False, with nothing
  /// written, if one of them lies inside a function.
  bool save_cut(const Graph& cut, const std::string& path) const;

 private:
  std::unique_ptr<onnx::ModelProto> model_;
};

}  // namespace plumb
