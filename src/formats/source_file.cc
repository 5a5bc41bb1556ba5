#include "formats/source_file.h"

#include "formats/onnx/source.h"
#include "formats/openvino/source.h"
#include "formats/tflite/source.h"

namespace plumb {

FileBindings FileBindings::of(const Graph& graph) {
  FileBindings bindings;
  for (const ValueId id : graph.inputs()) {
    bindings.inputs.push_back({graph.value(id).name});
  }
  for (const ValueId id : graph.outputs()) {
    bindings.outputs.push_back({graph.value(id).name});
  }
  return bindings;
}

std::unique_ptr<SourceFile> open_source(const std::string& path, std::string_view extension,
                                        const Graph& as_read, const LoadOptions& options) {
  if (extension == ".tflite") {
    return tflite::open_source(path, options.limits);
  }
  if (extension == ".xml") {
    return openvino::open_source(path, as_read, options);
  }
  return extension == ".onnx" ? onnx::open_source(path, options.limits) : nullptr;
}

}  // namespace plumb
