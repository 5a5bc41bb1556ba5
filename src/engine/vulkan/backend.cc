#include "engine/vulkan/backend.h"

#include "support/error.h"

namespace plumb::vulkan {

std::vector<DeviceInfo> list_devices() {
  return {};
}

std::shared_ptr<const Backend> open_backend(std::string_view /*choice*/) {
  fail(ErrorKind::Unsupported, "this build has no Vulkan driver interface");
}

}  // namespace plumb::vulkan
