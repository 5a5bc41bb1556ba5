#pragma once

#include <string>

#include "formats/load_options.h"
#include "graph/model.h"

namespace plumb {

/// Whether the file is named, or begins, like a Caffe network in text form.
bool is_prototxt(const std::string& path);

/// Translates a .prototxt and its weights into standard ONNX operators, for inputs of fixed size.
Model load_caffe(const std::string& path, const LoadOptions& options);

}  // namespace plumb
