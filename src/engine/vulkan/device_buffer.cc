#include "engine/vulkan/device_buffer.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/error.h"
#include "support/limits.h"

namespace plumb::vulkan {
namespace {

/// Vulkan lists types from the plainest on, and promises a coherent one for every buffer.
uint32_t choose_memory_type(const Adapter& adapter, uint32_t allowed, DeviceBuffer::Use use) {
  constexpr VkMemoryPropertyFlags kMapped =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  const bool is_staging = use == DeviceBuffer::Use::Staging;
  // The host reads uncached memory a hundred times more slowly.
  const VkMemoryPropertyFlags best = is_staging ? kMapped | VK_MEMORY_PROPERTY_HOST_CACHED_BIT
                                                : VkFlags{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT};
  VkPhysicalDeviceMemoryProperties memory{};
  vkGetPhysicalDeviceMemoryProperties(adapter.handle, &memory);
  for (const VkMemoryPropertyFlags wanted : {best, kMapped}) {
    for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
      if ((allowed >> type & 1U) != 0 &&
          (memory.memoryTypes[type].propertyFlags & wanted) == wanted) {
        return type;
      }
    }
  }
  fail(ErrorKind::Io, "the Vulkan driver offers no memory for a buffer; a newer driver may");
}

}  // namespace

DeviceBuffer::DeviceBuffer(std::shared_ptr<const Device> device, size_t bytes, Use use)
    : device_(std::move(device)), size_(aligned(std::max<size_t>(bytes, 1))) {
  const Adapter& adapter = device_->adapter();
  const VolkDeviceTable& api = device_->api();
  const auto size = static_cast<int64_t>(size_);
  const std::string action = fmt::format("hold {} more", readable_size(size));
  if (const int64_t most = std::min(adapter.largest_allocation, adapter.info.memory_bytes);
      size > most) {
    check(VK_ERROR_OUT_OF_DEVICE_MEMORY,
          fmt::format("{}, as it gives at most {} at once", action, readable_size(most)));
  }
  VkBufferCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = size_,
      .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  if (use == Use::Shaders) {
    info.usage |= VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT;
  }
  buffer_ = device_->create(api.vkCreateBuffer, api.vkDestroyBuffer, info, action);
  VkMemoryRequirements needs{};
  api.vkGetBufferMemoryRequirements(device_->handle(), *buffer_, &needs);
  memory_ = device_->create(api.vkAllocateMemory, api.vkFreeMemory,
                            VkMemoryAllocateInfo{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                                 .allocationSize = needs.size,
                                                 .memoryTypeIndex = choose_memory_type(
                                                     adapter, needs.memoryTypeBits, use)},
                            action);
  check(api.vkBindBufferMemory(device_->handle(), *buffer_, *memory_, 0), action);
  if (use == Use::Staging) {
    void* address = nullptr;
    check(api.vkMapMemory(device_->handle(), *memory_, 0, VK_WHOLE_SIZE, 0, &address), action);
    mapped_ = static_cast<std::byte*>(address);
  }
}

std::shared_ptr<const DeviceBuffer> upload(const std::shared_ptr<const Device>& device,
                                           size_t bytes,
                                           const std::function<void(std::byte*)>& fill) {
  auto buffer = std::make_shared<const DeviceBuffer>(device, bytes, DeviceBuffer::Use::Shaders);
  const DeviceBuffer staging(device, bytes, DeviceBuffer::Use::Staging);
  fill(staging.mapped());
  CommandBuffer(*device, [&](VkCommandBuffer commands) {
    const VkBufferCopy whole{.size = staging.size()};
    device->api().vkCmdCopyBuffer(commands, staging.handle(), buffer->handle(), 1, &whole);
  }).run();
  return buffer;
}

}  // namespace plumb::vulkan
