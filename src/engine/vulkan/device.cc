#include "engine/vulkan/device.h"

#include <cstdint>

namespace plumb::vulkan {

Device::Device(Adapter adapter) : adapter_(std::move(adapter)) {
  const Features features(adapter_);
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = adapter_.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = &features.core,
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = &queue,
      .enabledExtensionCount = static_cast<uint32_t>(features.extensions.size()),
      .ppEnabledExtensionNames = features.extensions.data()};
  VkDevice device = VK_NULL_HANDLE;
  check(vkCreateDevice(adapter_.handle, &info, nullptr, &device), "open the device");
  volkLoadDeviceTable(&api_, device);
  device_ = {device, [destroy = api_.vkDestroyDevice](VkDevice open) { destroy(open, nullptr); }};
  api_.vkGetDeviceQueue(device, adapter_.queue_family, 0, &queue_);
}

void Device::submit(VkCommandBuffer commands, VkFence fence) const {
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .commandBufferCount = 1,
                          .pCommandBuffers = &commands};
  const std::lock_guard lock(queue_mutex_);
  check(api_.vkQueueSubmit(queue_, 1, &info, fence), "start its work");
}

CommandBuffer::CommandBuffer(const Device& device,
                             const std::function<void(VkCommandBuffer)>& record)
    : device_(device) {
  const VolkDeviceTable& api = device.api();
  constexpr std::string_view kAction = "record its commands";
  pool_ = device.create(api.vkCreateCommandPool, api.vkDestroyCommandPool,
                        VkCommandPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                                .queueFamilyIndex = device.adapter().queue_family},
                        kAction);
  fence_ = device.create(api.vkCreateFence, api.vkDestroyFence,
                         VkFenceCreateInfo{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, kAction);
  const VkCommandBufferAllocateInfo allocation{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
      .commandPool = *pool_,
      .commandBufferCount = 1};
  check(api.vkAllocateCommandBuffers(device.handle(), &allocation, &commands_), kAction);
  const VkCommandBufferBeginInfo beginning{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check(api.vkBeginCommandBuffer(commands_, &beginning), kAction);
  record(commands_);
  record_barrier(device, commands_, /*with_transfers=*/true);
  check(api.vkEndCommandBuffer(commands_), kAction);
}

void CommandBuffer::run() const {
  const VolkDeviceTable& api = device_.api();
  check(api.vkResetFences(device_.handle(), 1, &*fence_), "start its work");
  device_.submit(commands_, *fence_);
  check(api.vkWaitForFences(device_.handle(), 1, &*fence_, VK_TRUE, UINT64_MAX), "run the model");
}

void record_barrier(const Device& device, VkCommandBuffer commands, bool with_transfers) {
  VkPipelineStageFlags before = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
  VkPipelineStageFlags after = before;
  VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                          .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                          .dstAccessMask = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
  if (with_transfers) {
    before |= VK_PIPELINE_STAGE_TRANSFER_BIT;
    after |= VK_PIPELINE_STAGE_TRANSFER_BIT | VK_PIPELINE_STAGE_HOST_BIT;
    barrier.srcAccessMask |= VK_ACCESS_TRANSFER_WRITE_BIT;
    barrier.dstAccessMask |= VK_ACCESS_UNIFORM_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT |
                             VK_ACCESS_TRANSFER_WRITE_BIT | VK_ACCESS_HOST_READ_BIT;
  }
  device.api().vkCmdPipelineBarrier(commands, before, after, 0, 1, &barrier, 0, nullptr, 0,
                                    nullptr);
}

}  // namespace plumb::vulkan
