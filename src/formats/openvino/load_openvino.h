#pragma once

// As on OpenVINO's CPU, float16 and bfloat16 are only how floats are stored, so such tensors are
// float32, inputs and outputs included. Two results differ from OpenVINO's. A Gather whose index is
// out of range is an error, where OpenVINO gives zeros. A cubic Interpolate with pytorch_half_pixel
// down to one pixel follows ONNX if that size is open, and is refused if it is fixed.

#include <optional>
#include <string>

#include "formats/load_options.h"
#include "graph/model.h"

namespace plumb {

/// Reads an OpenVINO IR by its XML file. Nothing if the file is in another format.
std::optional<Model> load_openvino(const std::string& path, const LoadOptions& options);

}  // namespace plumb
