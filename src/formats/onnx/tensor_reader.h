#pragma once

#include <map>
#include <memory>
#include <string>

#include "formats/onnx/wire.h"
#include "support/files.h"
#include "support/limits.h"
#include "tensor/tensor.h"

namespace plumb::onnx {

/// Turns the TensorProtos of one file into tensors without copying their elements: embedded ones
/// are taken out of the message or stay in the file, and external ones lie in their file's pages.
class TensorReader {
 public:
  /// `file` is the one that was given to `parse_without_weights`, if any.
  TensorReader(std::string path, const Limits& limits, FileAccess access = FileAccess::Map,
               std::shared_ptr<const OpenFile> file = {})
      : path_(std::move(path)), limits_(limits), access_(access), file_(std::move(file)) {}

  Tensor take(TensorProto& proto);
  Tensor take(SparseTensorProto& proto);

  /// The files of external data that have been read.
  std::vector<std::string> external_paths() const;

 private:
  Tensor defer_embedded(const TensorProto& proto, DType dtype, Shape shape);
  Tensor map_external(const TensorProto& proto, DType dtype, Shape shape);
  std::shared_ptr<const MappedFile> external_file(const std::string& location);

  std::string path_;
  Limits limits_;
  FileAccess access_;
  std::shared_ptr<const OpenFile> file_;
  size_t deferred_bytes_ = 0;
  int64_t sparse_bytes_ = 0;
  int64_t copied_bytes_ = 0;
  std::map<std::string, std::shared_ptr<const MappedFile>> files_;
};

}  // namespace plumb::onnx
