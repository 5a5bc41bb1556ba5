#pragma once

#include <optional>
#include <string>

#include "formats/load_options.h"
#include "graph/model.h"

namespace plumb {

/// Reads a TFLite model. Nothing if the file is in another format.
std::optional<Model> load_tflite(const std::string& path, const LoadOptions& options);

}  // namespace plumb
