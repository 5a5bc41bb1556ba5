#pragma once

// The graph is made for one input size, because pooling, cropping and priors depend on it. It is
// the TEST phase, at the level and stages of the file's `state`. In a training network the tops of
// the data layers become inputs, and the loss and accuracy layers are left out.
//
// Weights are matched by layer name. Where Caffe would run a layer that the .caffemodel lacks on
// random numbers, plumb refuses. A field that plumb does not know makes its layer unsupported,
// since it could change the result.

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
