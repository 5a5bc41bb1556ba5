#include "formats/openvino/load_openvino.h"

#include "formats/draft/fold_layers.h"
#include "formats/openvino/layer.h"
#include "support/error.h"

namespace plumb {
namespace {

/// The model's own, and those of its other tensors that the caller will ask for.
std::vector<Draft::Output> wanted_outputs(openvino::Scope& scope, const LoadOptions& options) {
  const openvino::Network& network = scope.network();
  std::vector<Draft::Output> outputs;
  NamePool names;
  const auto add = [&](const std::string& name, openvino::Port port) {
    if (names.reserve(name)) {
      const openvino::Slot& slot = scope.slot(port);
      if (slot.id == kNone && slot.levels == kNone) {
        fail(ErrorKind::Unsupported, "plumb does not compute tensor '{}'", name);
      }
      outputs.push_back({name, scope.value(port)});
    }
  };
  for (const size_t result : network.layers_of("Result")) {
    add(network.result_name(result), network.layers()[result].inputs.front());
  }
  for (const std::vector<std::string>* list : {&options.outputs, &options.added_outputs}) {
    for (const std::string& name : *list) {
      if (const std::optional<openvino::Port> port = network.find_tensor(name)) {
        add(name, *port);
      }
    }
  }
  if (outputs.empty()) {
    fail(ErrorKind::Malformed, "it has no Result layer; name an output with <<output TENSOR>>");
  }
  return outputs;
}

}  // namespace

std::optional<Model> load_openvino(const std::string& path, const LoadOptions& options) {
  const std::unique_ptr<openvino::IrFiles> files = openvino::IrFiles::open(path, options.weights);
  if (!files) {
    return std::nullopt;
  }
  return within(path, [&] {
    openvino::Reading reading{*files, options};
    openvino::Scope scope(reading, files->root(), 0);
    scope.translate_layers();
    Model model{.graph = std::move(scope.draft()).finish(wanted_outputs(scope, options))};
    model.graph.set_limits(options.limits);
    model.graph = fold_layers(model.graph);
    model.info = {.graph_name = files->root().attribute("name").value(), .producer = "OpenVINO"};
    if (!scope.network().layers_of("Const").empty()) {
      model.files = {files->weights_path()};
    }
    return model;
  });
}

}  // namespace plumb
