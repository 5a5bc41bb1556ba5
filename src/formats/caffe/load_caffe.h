#pragma once

#include <optional>
#include <string>

#include "formats/load_options.h"
#include "graph/model.h"

namespace plumb {

/// Whether the file is named, or begins, like a Caffe network in text form.
bool is_prototxt(const std::string& path);

/// Translates a .prototxt and its weights into standard ONNX operators, for inputs of fixed size.
/// Nothing if the file is not a .prototxt.
std::optional<Model> load_caffe(const std::string& path, const LoadOptions& options);

/// Fails if a .caffemodel is given as the model, or weights are given with another format.
void refuse_misplaced_weights(const std::string& path, const LoadOptions& options);

}  // namespace plumb
