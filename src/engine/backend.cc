#include "engine/backend.h"

#include "engine/vulkan/backend.h"
#include "support/error.h"

namespace plumb {

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> devices = vulkan::list_devices();
  devices.insert(devices.begin(), cpu_backend()->device());
  return devices;
}

std::shared_ptr<const Backend> open_backend(std::string_view choice) {
  if (choice == "cpu") {
    return cpu_backend();
  }
  if (choice != "vulkan" && !choice.starts_with("vulkan:")) {
    fail(ErrorKind::Usage, "there is no device '{}'; name cpu, vulkan or vulkan:N", choice);
  }
  return vulkan::open_backend(choice);
}

}  // namespace plumb
