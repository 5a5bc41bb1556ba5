#pragma once

#include "formats/load_options.h"
#include "graph/model.h"
#include "targets/tidl/config.h"

namespace plumb::tidl {

/// The float model that an import config names, at the config's size and with its way of preparing
/// pictures. What `options` give wins.
Model load_network(const Config& config, LoadOptions options);

ImageOptions pictures_of(const Config& config);

/// Those of the network, its weights and its data that exist, by key.
std::map<std::string, std::string> named_files(const Config& config);

/// The same without their keys.
std::vector<std::string> files_named_by(const Config& config);

}  // namespace plumb::tidl
