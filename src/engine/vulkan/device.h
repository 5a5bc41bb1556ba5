#pragma once

#include <functional>
#include <mutex>

#include "engine/vulkan/adapter.h"

namespace plumb::vulkan {

/// An open device with its one queue. Threads may share it.
class Device {
 public:
  explicit Device(Adapter adapter);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  const Adapter& adapter() const { return adapter_; }
  const VolkDeviceTable& api() const { return api_; }
  VkDevice handle() const { return *device_; }

  /// Calls one of Vulkan's pairs of functions that create and destroy an object.
  template <typename T, typename Info>
  Handle<T> create(VkResult (*make)(VkDevice, const Info*, const VkAllocationCallbacks*, T*),
                   void (*destroy)(VkDevice, T, const VkAllocationCallbacks*), const Info& info,
                   std::string_view action) const {
    T object{};
    check(make(*device_, &info, nullptr, &object), action);
    return {object, [destroy, device = *device_](T made) { destroy(device, made, nullptr); }};
  }

  void submit(VkCommandBuffer commands, VkFence fence) const;

 private:
  Adapter adapter_;
  VolkDeviceTable api_{};
  Handle<VkDevice> device_;
  VkQueue queue_ = VK_NULL_HANDLE;
  mutable std::mutex queue_mutex_;
};

/// Commands that are recorded once, and may be run any number of times. The device must outlive
/// them.
class CommandBuffer {
 public:
  CommandBuffer(const Device& device, const std::function<void(VkCommandBuffer)>& record);

  /// Returns when the device has finished.
  void run() const;

 private:
  const Device& device_;
  Handle<VkCommandPool> pool_;
  Handle<VkFence> fence_;
  VkCommandBuffer commands_ = VK_NULL_HANDLE;
};

/// Makes all that shaders and copies have done so far visible to those that follow, and to the
/// host.
void record_barrier(const Device& device, VkCommandBuffer commands, bool with_transfers);

}  // namespace plumb::vulkan
