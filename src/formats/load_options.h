#pragma once

#include <map>
#include <string>
#include <vector>

#include "ops/plugins/plugin_set.h"
#include "support/files.h"
#include "tensor/shape.h"

namespace plumb {

struct LoadOptions {
  /// The .caffemodel that goes with a .prototxt.
  std::string weights;

  /// The tensors that the caller will take as outputs, if not the model's own. An importer may use
  /// them to leave out what they do not need; it is still the caller who cuts the graph.
  std::vector<std::string> outputs;

  /// Tensors that the caller will add to the outputs, or will make inputs. An importer that changes
  /// layouts or merges nodes keeps these as the user knows them.
  std::vector<std::string> added_outputs;
  std::vector<std::string> new_inputs;

  /// The model will be described and never run, so a .prototxt needs no weights.
  bool structure_only = false;

  /// In place of the sizes in a .prototxt, by input name. An empty name means the only input.
  std::map<std::string, Shape> input_shapes;

  /// They supply operators to an ONNX model or an engine file.
  PluginSet plugins;

  Limits limits;

  /// For ONNX's weights. A model that may outlive the job must not depend on its files.
  FileAccess access = FileAccess::Map;
};

}  // namespace plumb
