#include "formats/tensorflow/load_tensorflow.h"

#include "formats/draft/fold_layers.h"
#include "formats/tensorflow/translate.h"
#include "support/error.h"
#include "support/files.h"

namespace plumb {
namespace {

std::optional<tensorflow::GraphDef> read_graph_def(const std::string& path, const Limits& limits) {
  const MappedFile file(path);
  return within(path, [&] { return tensorflow::parse_graph_def(file.text(), limits); });
}

}  // namespace

std::optional<Model> load_tensorflow(const std::string& path, const LoadOptions& options) {
  std::optional<tensorflow::GraphDef> graph = read_graph_def(path, options.limits);
  if (!graph) {
    return std::nullopt;
  }
  return within(path, [&] {
    Model model = tensorflow::translate(*graph, options);
    graph.reset();
    model.graph.set_limits(options.limits);
    model.graph = fold_layers(model.graph);
    return model;
  });
}

}  // namespace plumb
