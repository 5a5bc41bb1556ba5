#pragma once

// The file of a driver's compiled pipelines. It only saves time, so none of these fails.

#include <string>
#include <string_view>

#include "engine/vulkan/adapter.h"

namespace plumb::vulkan {

/// One for each device and version of its driver. Empty if the user has no cache folder.
std::string cache_path(const Adapter& adapter);

/// Empty if the file is missing, damaged or overgrown. Drivers trust what they are given.
std::string read_cache(const std::string& path);
void write_cache(const std::string& path, std::string_view data);

}  // namespace plumb::vulkan
