#include "precision/tensorrt.h"

#include <fmt/core.h>

#include "precision/plan.h"
#include "support/text.h"

namespace plumb {

std::vector<std::string> float32_nodes_of(const Graph& graph) {
  std::vector<std::string> names;
  for_each_node(graph, [&](const Graph& owner, const Node& node) {
    if (computing_type(owner, node) == DType::Float32 && !node.op->is("Cast")) {
      names.push_back(node.name);
    }
  });
  return names;
}

std::string trtexec_strongly_typed(const std::string& model_path) {
  return fmt::format("trtexec {} --stronglyTyped", shell_word("--onnx=" + model_path));
}

std::string trtexec_with_pinned_layers(const std::string& model_path, DType format,
                                       const std::vector<std::string>& float32_nodes) {
  std::string command = "trtexec " + shell_word("--onnx=" + model_path);
  if (is_narrow_float(format)) {
    command += fmt::format(" --{}", flag_name_of(format));
  }
  if (float32_nodes.empty()) {
    return command;
  }
  // A layer's precision does not bind the type of its result, so both are given.
  const std::string pins = join(float32_nodes, ":fp32,") + ":fp32";
  return fmt::format("{} --precisionConstraints=obey {} {}", command,
                     shell_word("--layerPrecisions=" + pins),
                     shell_word("--layerOutputTypes=" + pins));
}

std::vector<std::string> unspeakable_to_trtexec(const std::vector<std::string>& names) {
  std::vector<std::string> found = names;
  std::erase_if(
      found, [](const std::string& name) { return name.find_first_of(",*") == std::string::npos; });
  return found;
}

}  // namespace plumb
