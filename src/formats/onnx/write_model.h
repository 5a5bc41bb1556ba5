#pragma once

#include <string>
#include <vector>

#include "formats/onnx/graph_writer.h"
#include "support/files.h"

namespace plumb::onnx {

/// Writes the bytes that protobuf would, were the elements of `embedded` in their initializers. But
/// those of the main graph go straight to the file, where protobuf would copy them twice.
void write_model(ModelProto model, const std::vector<PendingTensor>& embedded, AtomicFile& file,
                 const std::string& path);

}  // namespace plumb::onnx
