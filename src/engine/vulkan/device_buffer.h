#pragma once

#include <functional>
#include <memory>

#include "engine/vulkan/device.h"

namespace plumb::vulkan {

/// No device asks a binding to be aligned to more than this. Sizes are rounded up to it, so a
/// shader may also read a whole vector at the end of a tensor.
inline constexpr size_t kAlignment = 256;

constexpr size_t aligned(size_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

/// Memory that a device reaches. It keeps the device open.
class DeviceBuffer {
 public:
  enum class Use {
    Shaders,  ///< In the device's own memory.
    Staging,  ///< Mapped by the host, to copy from and to.
  };

  DeviceBuffer(std::shared_ptr<const Device> device, size_t bytes, Use use);

  VkBuffer handle() const { return *buffer_; }
  size_t size() const { return size_; }
  std::byte* mapped() const { return mapped_; }

 private:
  std::shared_ptr<const Device> device_;
  size_t size_;
  Handle<VkDeviceMemory> memory_;
  Handle<VkBuffer> buffer_;
  std::byte* mapped_ = nullptr;
};

/// A buffer for shaders, with the bytes that `fill` writes.
std::shared_ptr<const DeviceBuffer> upload(const std::shared_ptr<const Device>& device,
                                           size_t bytes,
                                           const std::function<void(std::byte*)>& fill);

}  // namespace plumb::vulkan
