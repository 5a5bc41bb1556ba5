#pragma once

#include <map>
#include <memory>
#include <string>

#include "formats/onnx/wire.h"
#include "support/files.h"
#include "support/limits.h"
#include "tensor/tensor.h"

namespace plumb::onnx {

/// Parses a whole file as `message`, from a stream, so that the file's own pages are not held as
/// well. Returns whether it is one.
bool parse_file(const std::string& path, google::protobuf::MessageLite& message);

/// Turns the TensorProtos of one file into tensors without copying their elements: embedded ones
/// are taken out of the message, and external ones lie in their file's pages.
class TensorReader {
 public:
  TensorReader(std::string path, const Limits& limits, FileAccess access = FileAccess::Map)
      : path_(std::move(path)), limits_(limits), access_(access) {}

  Tensor take(TensorProto& proto);
  Tensor take(SparseTensorProto& proto);

  /// The files of external data that have been read.
  std::vector<std::string> external_paths() const;

 private:
  Tensor map_external(const TensorProto& proto, DType dtype, Shape shape);
  std::shared_ptr<const MappedFile> external_file(const std::string& location);

  std::string path_;
  Limits limits_;
  FileAccess access_;
  int64_t sparse_bytes_ = 0;
  int64_t copied_bytes_ = 0;
  std::map<std::string, std::shared_ptr<const MappedFile>> files_;
};

}  // namespace plumb::onnx
