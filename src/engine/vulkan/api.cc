#include "engine/vulkan/api.h"

#include "support/error.h"

namespace plumb::vulkan {

void check(VkResult result, std::string_view action) {
  if (result >= VK_SUCCESS) {
    return;
  }
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_TOO_MANY_OBJECTS:
      fail(ErrorKind::Memory,
           "the Vulkan device has too little memory to {}; close other programs that use it, or "
           "try a smaller input or a narrower <<precision>>",
           action);
    case VK_ERROR_DEVICE_LOST:
      fail(ErrorKind::Io,
           "the Vulkan device was lost while it was to {}. The driver may have reset it for being "
           "busy too long, and the system's log says if so; try a smaller input, or a GPU that "
           "drives no display",
           action);
    default:
      fail(ErrorKind::Io, "the Vulkan driver could not {} (VkResult {}); a newer driver may",
           action, static_cast<int>(result));
  }
}

}  // namespace plumb::vulkan
