#pragma once

#include <string>
#include <vector>

#include "formats/onnx/graph_writer.h"
#include "support/files.h"

namespace plumb::onnx {

/// Serializes the model as protobuf would with `embedded` stored in its initializers. Those of the
/// main graph are streamed straight to the file, since protobuf would copy them twice.
void write_model(ModelProto model, const std::vector<PendingTensor>& embedded, AtomicFile& file,
                 const std::string& path);

}  // namespace plumb::onnx
