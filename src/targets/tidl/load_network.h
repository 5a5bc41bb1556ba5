#pragma once

#include "formats/load_options.h"
#include "graph/model.h"
#include "targets/tidl/config.h"

namespace plumb::tidl {

/// Loads the float model that an import config names, with the config's input size and image
/// preprocessing. `options` override the config.
Model load_network(const Config& config, LoadOptions options);

ImageOptions pictures_of(const Config& config);

/// The network, weight and data files that the config names and that exist, by config key.
std::map<std::string, std::string> named_files(const Config& config);

/// The same without their keys.
std::vector<std::string> files_named_by(const Config& config);

}  // namespace plumb::tidl
