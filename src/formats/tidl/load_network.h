#pragma once

#include "formats/load_options.h"
#include "formats/tidl/config.h"
#include "graph/model.h"

namespace plumb::tidl {

/// The float model that an import config names, at the config's size and with its way of preparing
/// pictures. What `options` give wins.
Model load_network(const Config& config, LoadOptions options);

ImageOptions pictures_of(const Config& config);

/// Those of the network, its weights and its data that exist, by key.
std::map<std::string, std::string> named_files(const Config& config);

/// The path itself and, if it is a config, the files that it names: all that must not be written
/// to.
std::vector<std::string> with_named_files(const std::string& path);

}  // namespace plumb::tidl
