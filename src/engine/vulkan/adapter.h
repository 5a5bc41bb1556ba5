#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/backend.h"
#include "engine/vulkan/api.h"

namespace plumb::vulkan {

/// The sizes of a product of cooperative matrices.
struct MatrixShape {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
};

/// A physical device, and all that plumb chooses its shaders by.
struct Adapter {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  DeviceInfo info;
  uint32_t queue_family = 0;
  uint32_t timestamp_bits = 0;
  VkPhysicalDeviceProperties properties{};
  int64_t largest_allocation = 0;
  int64_t subgroup_size = 0;

  /// How many workgroups it takes to give every processor of the device one.
  int64_t processors = 0;

  bool can_round_to_even = false;
  bool can_keep_special_halves = false;
  bool can_keep_subnormal_halves = false;
  std::optional<MatrixShape> half_matrices;
  std::optional<MatrixShape> byte_matrices;

  const VkPhysicalDeviceLimits& limits() const { return properties.limits; }
};

/// Fails, saying what to install, if there is no loader or no driver.
std::vector<Adapter> find_adapters();

/// For "vulkan:N" or, with "vulkan", the usable one that is likely to be fastest.
const Adapter& choose_adapter(const std::vector<Adapter>& adapters, std::string_view choice);

/// What a device is opened with: the features that every shader needs, and those that the adapter
/// offers besides.
struct Features {
  Features(const Features&) = delete;
  Features& operator=(const Features&) = delete;

  /// All off, and chained as far as a device of that version and with that extension knows them.
  Features(uint32_t api_version, bool with_matrices);
  explicit Features(const Adapter& adapter);

  VkPhysicalDeviceFeatures2 core{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan13Features v13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
#ifdef PLUMB_COOPERATIVE_MATRICES
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
#endif
  std::vector<const char*> extensions;
};

}  // namespace plumb::vulkan
