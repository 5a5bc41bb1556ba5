#pragma once

#include "formats/onnx/wire.h"
#include "support/files.h"

namespace plumb::onnx {

/// Fewer bytes of a tensor are read at once: it would not pay to come back for them.
inline constexpr size_t kLeastDeferredBytes = 4096;

/// Parses a whole file as `message`, from a stream, so that the file's own pages are not held as
/// well. Returns whether it is one.
bool parse_file(const std::string& path, google::protobuf::MessageLite& message);

/// The same, but the raw bytes of the main graph's large tensors stay in the file. Such a tensor
/// gets `raw_offset` and `raw_size` in their place.
bool parse_without_weights(const OpenFile& file, const std::string& path, ModelProto& model);

}  // namespace plumb::onnx
