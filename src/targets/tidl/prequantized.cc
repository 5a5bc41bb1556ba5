#include "targets/tidl/prequantized.h"

#include <algorithm>

namespace plumb::tidl {

std::optional<int> stored_feature_bits(const Graph& graph) {
  std::optional<int> widest;
  for (const Node& node : graph.nodes()) {
    const ValueId levels = node.op->traits().dequantizes ? node.input(0) : kNone;
    if (levels != kNone && !graph.constant(levels)) {
      const DType type = graph.value(levels).dtype;
      widest = std::max(widest.value_or(0), type == DType::Int16 || type == DType::UInt16 ? 16 : 8);
    }
  }
  return widest;
}

bool is_from_tflite(const Model& model) {
  // An ONNX file that plumb wrote from one may keep the producer, but has a version of ONNX's IR.
  return model.info.producer == "TFLite" && model.info.ir_version == 0;
}

}  // namespace plumb::tidl
