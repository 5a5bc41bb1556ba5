#include "formats/onnx/layer_names.h"

#include <algorithm>
#include <array>

#include "formats/onnx/parse_file.h"
#include "formats/onnx/wire.h"
#include "formats/parse_message.h"

namespace plumb {

std::optional<std::set<std::string>> onnx_layer_names(const std::string& path,
                                                      std::optional<std::string_view> bytes) {
  constexpr std::array<std::string_view, 5> kTypes = {"Conv", "ConvTranspose", "Gemm", "MatMul",
                                                      "Gather"};
  onnx::ModelProto model;
  const bool is_parsed = bytes ? parse_message(bytes->data(), bytes->size(), model)
                               : onnx::parse_without_weights(OpenFile(path), path, model);
  if (!is_parsed || model.graph().nodes().empty()) {
    return std::nullopt;
  }
  std::set<std::string> names;
  for (const onnx::NodeProto& node : model.graph().nodes()) {
    if (std::count(kTypes.begin(), kTypes.end(), node.type()) > 0) {
      names.insert(node.name());
    }
  }
  return names;
}

}  // namespace plumb
