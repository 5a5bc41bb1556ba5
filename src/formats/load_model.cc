#include "formats/load_model.h"

#include <array>

#include "formats/caffe/load_caffe.h"
#include "formats/engine_file/engine_file.h"
#include "formats/onnx/load_onnx.h"
#include "formats/openvino/load_openvino.h"
#include "formats/tensorflow/load_tensorflow.h"
#include "formats/tflite/load_tflite.h"
#include "formats/unreadable_files.h"
#include "ops/plugins/bind.h"
#include "support/error.h"

namespace plumb {
namespace {

struct Importer {
  /// Nothing if the file is in another format. `Model::files` gets only the other files it reads.
  std::optional<Model> (*load)(const std::string& path, const LoadOptions& options);
  bool takes_plugins = false;
};

/// Tried in order. ONNX comes last, since its files have no signature.
constexpr std::array kImporters = {
    Importer{.load = load_tflite},     Importer{.load = load_openvino},
    Importer{.load = load_caffe},      Importer{.load = load_engine_file, .takes_plugins = true},
    Importer{.load = load_tensorflow}, Importer{.load = load_onnx, .takes_plugins = true},
};

}  // namespace

Model load_model(const std::string& path, const LoadOptions& options) {
  refuse_misplaced_weights(path, options);
  refuse_unreadable_folder(path);
  for (const Importer& importer : kImporters) {
    if (std::optional<Model> model = importer.load(path, options)) {
      if (importer.takes_plugins) {
        within(path, [&] { bind_plugins(*model, options.plugins); });
      }
      model->files.insert(model->files.begin(), path);
      return std::move(*model);
    }
  }
  refuse_unreadable_file(path);
}

}  // namespace plumb
