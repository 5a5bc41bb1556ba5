#include "formats/load_model.h"

#include "formats/caffe/load_caffe.h"
#include "formats/engine_file/engine_file.h"
#include "formats/foreign_files.h"
#include "formats/onnx/load_onnx.h"
#include "formats/tensorflow/load_tensorflow.h"
#include "formats/tidl/load_network.h"
#include "ops/plugins/bind.h"
#include "support/error.h"
#include "support/files.h"
#include "support/memory.h"
#include "support/text.h"

namespace plumb {
namespace {

Model with_plugins(Model model, const std::string& path, const PluginSet& plugins) {
  within(path, [&] { bind_plugins(model, plugins); });
  return model;
}

/// An engine is in use for long, and whoever updates it may well copy over its file.
Model load_engine(const std::string& path, const Limits& limits) {
  const size_t size = MappedFile(path).bytes().size();
  within(path, [&] { limits.require_memory(static_cast<int64_t>(size), "the engine"); });
  make_room(size);
  const auto file = std::make_shared<const MappedFile>(path, FileAccess::Copy);
  return within(path,
                [&] { return read_engine_file(file->bytes(), with_charge(file, size), limits); });
}

/// For the formats whose graph is in one binary file. `files` does not list that one yet.
Model load_binary(const std::string& path, const LoadOptions& options) {
  refuse_foreign_folder(path);
  if (is_engine_file(MappedFile(path).bytes())) {
    return with_plugins(load_engine(path, options.limits), path, options.plugins);
  }
  if (std::optional<Model> model = load_tensorflow(path, options)) {
    return std::move(*model);
  }
  std::optional<Model> model = load_onnx(path, options.limits, options.external_data);
  if (!model) {
    refuse_foreign_file(path);
  }
  return with_plugins(std::move(*model), path, options.plugins);
}

}  // namespace

Model load_model(const std::string& path, const LoadOptions& options) {
  if (const std::optional<tidl::Config> config = tidl::Config::read(path)) {
    return tidl::load_network(*config, options);
  }
  if (is_prototxt(path)) {
    return load_caffe(path, options);
  }
  if (lowercase(path).ends_with(".caffemodel")) {
    fail(ErrorKind::Usage,
         "{} holds weights. Pass the network's .prototxt as the model, and add <<weights {}>>",
         path, shell_word(path));
  }
  if (!options.weights.empty()) {
    fail(ErrorKind::Usage, "<<weights>> goes with a Caffe .prototxt, and {} is not one", path);
  }
  Model model = load_binary(path, options);
  model.files.insert(model.files.begin(), path);
  return model;
}

}  // namespace plumb
