#pragma once

#include <optional>
#include <string>

#include "formats/load_options.h"
#include "graph/model.h"

namespace plumb {

/// Reads an OpenVINO IR by its XML file. Nothing if the file is in another format.
std::optional<Model> load_openvino(const std::string& path, const LoadOptions& options);

}  // namespace plumb
