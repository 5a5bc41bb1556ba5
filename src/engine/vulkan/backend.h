#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "engine/backend.h"

namespace plumb::vulkan {

struct Adapter;

/// Empty without a loader or a driver.
std::vector<DeviceInfo> list_devices();

/// For "vulkan" or "vulkan:N".
std::shared_ptr<const Backend> open_backend(std::string_view choice);
std::shared_ptr<const Backend> open_backend(Adapter adapter);

}  // namespace plumb::vulkan
