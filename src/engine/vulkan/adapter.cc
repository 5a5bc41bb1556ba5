#include "engine/vulkan/adapter.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "engine/vulkan/launch.h"
#include "kernels/thread_pool.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::vulkan {
namespace {

constexpr const char* kMatrixExtension = "VK_KHR_cooperative_matrix";

// Only two vendors tell how many processors a GPU has. These stand in for the others.
constexpr int64_t kUsualDiscreteProcessors = 32;
constexpr int64_t kUsualIntegratedProcessors = 8;

[[noreturn]] void fail_for_driver(std::string_view lack) {
  fail(ErrorKind::Unsupported,
       "no Vulkan driver was found: {}. Install the GPU maker's driver, or on Debian and Ubuntu "
       "libvulkan1 and mesa-vulkan-drivers; <<device cpu>> needs none",
       lack);
}

VkInstance create_instance() {
  if (volkInitialize() != VK_SUCCESS) {
    fail_for_driver("the loader, libvulkan.so.1, is missing");
  }
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pApplicationName = "plumb",
                                      .apiVersion = VK_API_VERSION_1_3};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  .pApplicationInfo = &application};
  VkInstance created = VK_NULL_HANDLE;
  const VkResult result = vkCreateInstance(&info, nullptr, &created);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER) {
    fail_for_driver("the loader has none to offer");
  }
  check(result, "start");
  volkLoadInstanceOnly(created);
  return created;
}

/// volk has one table of an instance's functions for the process. So there is one instance, and it
/// is never destroyed: a device may be closed as late as a host program's own globals are.
VkInstance instance() {
  static VkInstance_T* const only = create_instance();
  return only;
}

DeviceKind kind_of(VkPhysicalDeviceType type) {
  switch (type) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
      return DeviceKind::DiscreteGpu;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU:
      return DeviceKind::IntegratedGpu;
    case VK_PHYSICAL_DEVICE_TYPE_CPU:
      return DeviceKind::SoftwareDriver;
    default:
      return DeviceKind::VirtualGpu;
  }
}

int64_t local_memory_of(VkPhysicalDevice handle) {
  VkPhysicalDeviceMemoryProperties memory{};
  vkGetPhysicalDeviceMemoryProperties(handle, &memory);
  VkDeviceSize bytes = 0;
  for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps).first(memory.memoryHeapCount)) {
    bytes = std::max(bytes, (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0 ? heap.size : 0);
  }
  return static_cast<int64_t>(bytes);
}

#ifdef PLUMB_COOPERATIVE_MATRICES
/// The largest that a subgroup multiplies in these types, and that the shader can tile.
std::optional<MatrixShape> matrix_shape(VkPhysicalDevice handle, VkComponentTypeKHR factors,
                                        VkComponentTypeKHR sums) {
  constexpr uint32_t kLongestSide = 32;
  const auto list = reinterpret_cast<PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR>(
      vkGetInstanceProcAddr(instance(), "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  std::optional<MatrixShape> best;
  for (const auto& offer : enumerate<VkCooperativeMatrixPropertiesKHR>(
           list, handle, {VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR})) {
    const bool suits = offer.scope == VK_SCOPE_SUBGROUP_KHR && offer.AType == factors &&
                       offer.BType == factors && offer.CType == sums && offer.ResultType == sums &&
                       offer.saturatingAccumulation == VK_FALSE && offer.NSize % 4 == 0 &&
                       offer.KSize % 4 == 0 &&
                       std::max({offer.MSize, offer.NSize, offer.KSize}) <= kLongestSide;
    if (suits && (!best || int64_t{offer.MSize} * offer.NSize * offer.KSize >
                               best->rows * best->columns * best->depth)) {
      best = MatrixShape{offer.MSize, offer.NSize, offer.KSize};
    }
  }
  return best;
}
#endif

/// Asks a driver of Vulkan 1.2 or later about one of its devices.
class Inspection {
 public:
  explicit Inspection(Adapter& adapter)
      : adapter_(adapter),
        extensions_(extensions_of(adapter.handle)),
        features_(adapter.properties.apiVersion, extensions_.contains(kMatrixExtension)) {
    vkGetPhysicalDeviceFeatures2(adapter.handle, &features_.core);
    VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    chain(all, v11_);
    chain(all, v12_);
    if (adapter.properties.apiVersion >= VK_API_VERSION_1_3) {
      chain(all, v13_);
    }
    if (extensions_.contains(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) {
      chain(all, nvidia_);
    }
    if (extensions_.contains(VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME)) {
      chain(all, amd_);
    }
    vkGetPhysicalDeviceProperties2(adapter.handle, &all);
  }

  void describe() {
    DeviceInfo& info = adapter_.info;
    info.driver = trimmed(fmt::format("{} {}", &v12_.driverName[0], &v12_.driverInfo[0]));
    info.has_half_arithmetic = features_.v12.shaderFloat16 != VK_FALSE;
    info.has_integer_dot_products = features_.v13.shaderIntegerDotProduct != VK_FALSE;
    adapter_.largest_allocation = static_cast<int64_t>(
        std::min<VkDeviceSize>(v11_.maxMemoryAllocationSize, std::numeric_limits<int64_t>::max()));
    adapter_.subgroup_size = v11_.subgroupSize;
    adapter_.processors = count_processors();
    adapter_.can_round_to_even =
        v12_.shaderRoundingModeRTEFloat32 != VK_FALSE &&
        (v12_.shaderRoundingModeRTEFloat16 != VK_FALSE || !info.has_half_arithmetic);
    adapter_.can_keep_special_halves = v12_.shaderSignedZeroInfNanPreserveFloat16 != VK_FALSE;
    adapter_.can_keep_subnormal_halves =
        v12_.shaderDenormPreserveFloat16 != VK_FALSE &&
        v12_.denormBehaviorIndependence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE;
    find_matrices();
    if (const std::vector<std::string> lacks = find_lacks(choose_queue()); !lacks.empty()) {
      info.obstacle = "it lacks " + listed(lacks);
    }
  }

 private:
  static std::set<std::string> extensions_of(VkPhysicalDevice handle) {
    const auto list = [](VkPhysicalDevice device, uint32_t* count, VkExtensionProperties* items) {
      vkEnumerateDeviceExtensionProperties(device, nullptr, count, items);
    };
    std::set<std::string> names;
    for (const VkExtensionProperties& extension : enumerate<VkExtensionProperties>(list, handle)) {
      names.emplace(&extension.extensionName[0]);
    }
    return names;
  }

  int64_t count_processors() const {
    if (const int64_t told = std::max(nvidia_.shaderSMCount, amd_.activeComputeUnitCount);
        told > 0) {
      return told;
    }
    switch (adapter_.info.kind) {
      case DeviceKind::SoftwareDriver:
        return ThreadPool::default_threads();
      case DeviceKind::IntegratedGpu:
        return kUsualIntegratedProcessors;
      default:
        return kUsualDiscreteProcessors;
    }
  }

  void find_matrices() {
#ifdef PLUMB_COOPERATIVE_MATRICES
    if (features_.matrices.cooperativeMatrix == VK_FALSE || !adapter_.info.has_half_arithmetic ||
        features_.v12.shaderInt8 == VK_FALSE ||
        features_.v12.vulkanMemoryModelDeviceScope == VK_FALSE ||
        features_.v13.computeFullSubgroups == VK_FALSE ||
        (v13_.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) == 0 ||
        !adapter_.info.has_integer_dot_products) {
      return;
    }
    adapter_.half_matrices =
        matrix_shape(adapter_.handle, VK_COMPONENT_TYPE_FLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT32_KHR);
    adapter_.byte_matrices =
        matrix_shape(adapter_.handle, VK_COMPONENT_TYPE_SINT8_KHR, VK_COMPONENT_TYPE_SINT32_KHR);
#endif
    adapter_.info.has_cooperative_matrices = adapter_.half_matrices || adapter_.byte_matrices;
  }

  bool choose_queue() {
    const auto families = enumerate<VkQueueFamilyProperties>(
        vkGetPhysicalDeviceQueueFamilyProperties, adapter_.handle);
    const auto found = std::ranges::find_if(families, [](const VkQueueFamilyProperties& family) {
      return (family.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0;
    });
    if (found != families.end()) {
      adapter_.queue_family = static_cast<uint32_t>(found - families.begin());
      adapter_.timestamp_bits = found->timestampValidBits;
    }
    return found != families.end();
  }

  std::vector<std::string> find_lacks(bool has_queue) const {
    const VkPhysicalDeviceLimits& limits = adapter_.limits();
    const std::initializer_list<std::pair<bool, const char*>> needs = {
        {has_queue, "a compute queue"},
        {features_.core.features.shaderStorageBufferArrayDynamicIndexing != VK_FALSE,
         "shaderStorageBufferArrayDynamicIndexing"},
        {features_.v11.storageBuffer16BitAccess != VK_FALSE, "storageBuffer16BitAccess"},
        {features_.v12.storageBuffer8BitAccess != VK_FALSE, "storageBuffer8BitAccess"},
        {v12_.shaderSignedZeroInfNanPreserveFloat32 != VK_FALSE,
         "shaderSignedZeroInfNanPreserveFloat32"},
        {(v11_.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT) != 0,
         "subgroup arithmetic"},
        {limits.maxPerStageDescriptorStorageBuffers >= Launch::kMostOperands,
         "16 storage buffers in a shader"},
        {std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]) >=
             Launch::kMostThreads,
         "workgroups of 256 threads"},
    };
    std::vector<std::string> lacks;
    for (const auto& [is_met, name] : needs) {
      if (!is_met) {
        lacks.emplace_back(name);
      }
    }
    return lacks;
  }

  Adapter& adapter_;
  std::set<std::string> extensions_;
  Features features_;
  VkPhysicalDeviceVulkan11Properties v11_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties v12_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceVulkan13Properties v13_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCoreProperties2AMD amd_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
};

Adapter inspect(VkPhysicalDevice handle, size_t number) {
  Adapter adapter{handle};
  vkGetPhysicalDeviceProperties(handle, &adapter.properties);
  adapter.info = {.id = fmt::format("vulkan:{}", number),
                  .name = &adapter.properties.deviceName[0],
                  .kind = kind_of(adapter.properties.deviceType),
                  .memory_bytes = local_memory_of(handle)};
  if (const uint32_t version = adapter.properties.apiVersion; version < VK_API_VERSION_1_2) {
    adapter.info.obstacle =
        fmt::format("its driver has Vulkan {}.{}, and plumb needs 1.2",
                    VK_API_VERSION_MAJOR(version), VK_API_VERSION_MINOR(version));
  } else {
    Inspection(adapter).describe();
  }
  return adapter;
}

}  // namespace

Features::Features(uint32_t api_version, [[maybe_unused]] bool with_matrices) {
  chain(core, v11);
  chain(core, v12);
  if (api_version >= VK_API_VERSION_1_3) {
    chain(core, v13);
  }
#ifdef PLUMB_COOPERATIVE_MATRICES
  if (with_matrices) {
    chain(core, matrices);
  }
#endif
}

Features::Features(const Adapter& adapter)
    : Features(adapter.properties.apiVersion, adapter.info.has_cooperative_matrices) {
  core.features.shaderStorageBufferArrayDynamicIndexing = VK_TRUE;
  v11.storageBuffer16BitAccess = VK_TRUE;
  v12.storageBuffer8BitAccess = VK_TRUE;
  v12.shaderFloat16 = adapter.info.has_half_arithmetic ? VK_TRUE : VK_FALSE;
  v13.shaderIntegerDotProduct = adapter.info.has_integer_dot_products ? VK_TRUE : VK_FALSE;
  if (adapter.info.has_cooperative_matrices) {
    v12.shaderInt8 = v12.vulkanMemoryModel = v12.vulkanMemoryModelDeviceScope = VK_TRUE;
    v13.subgroupSizeControl = v13.computeFullSubgroups = VK_TRUE;
    extensions.push_back(kMatrixExtension);
#ifdef PLUMB_COOPERATIVE_MATRICES
    matrices.cooperativeMatrix = VK_TRUE;
#endif
  }
}

std::vector<Adapter> find_adapters() {
  VkInstance loaded = instance();
  std::vector<Adapter> adapters;
  for (VkPhysicalDevice handle : enumerate<VkPhysicalDevice>(vkEnumeratePhysicalDevices, loaded)) {
    adapters.push_back(inspect(handle, adapters.size()));
  }
  if (adapters.empty()) {
    fail_for_driver("those that are installed see no device");
  }
  return adapters;
}

const Adapter& choose_adapter(const std::vector<Adapter>& adapters, std::string_view choice) {
  // A GPU that cannot be used still comes before a software driver, so that the user hears why.
  const auto rank = [](const Adapter& adapter) {
    const DeviceInfo& info = adapter.info;
    return std::tuple(info.kind == DeviceKind::SoftwareDriver, !info.obstacle.empty(), info.kind);
  };
  const auto is_chosen = [&](const Adapter& adapter) { return adapter.info.id == choice; };
  const auto chosen = choice == "vulkan" ? std::ranges::min_element(adapters, {}, rank)
                                         : std::ranges::find_if(adapters, is_chosen);
  if (chosen == adapters.end()) {
    std::vector<std::string> names;
    for (const Adapter& adapter : adapters) {
      names.push_back(fmt::format("{} ({})", adapter.info.id, adapter.info.name));
    }
    fail(ErrorKind::Usage, "there is no device '{}'; Vulkan has {}", choice, listed(names));
  }
  if (!chosen->info.obstacle.empty()) {
    fail(ErrorKind::Unsupported,
         "{} ({}) cannot be used: {}. Update its driver, or name another device", chosen->info.id,
         chosen->info.name, chosen->info.obstacle);
  }
  return *chosen;
}

}  // namespace plumb::vulkan
