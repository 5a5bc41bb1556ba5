#include "engine/vulkan/pipelines.h"

#include <algorithm>
#include <array>

#include "engine/vulkan/cache_file.h"
#include "engine/vulkan/launch.h"
#include "engine/vulkan/shaders.h"
#include "support/error.h"

namespace plumb::vulkan {
namespace {

constexpr std::string_view kCompiling = "compile a shader";

Handle<VkDescriptorSetLayout> make_set_layout(const Device& device) {
  constexpr VkShaderStageFlags kStage = VK_SHADER_STAGE_COMPUTE_BIT;
  const std::array<VkDescriptorSetLayoutBinding, 3> bindings = {{
      {0, VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, 1, kStage},
      {1, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, kStage},
      {2, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, Launch::kMostOperands - 1, kStage},
  }};
  const VkDescriptorSetLayoutCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
      .bindingCount = bindings.size(),
      .pBindings = bindings.data()};
  return device.create(device.api().vkCreateDescriptorSetLayout,
                       device.api().vkDestroyDescriptorSetLayout, info, kCompiling);
}

bool computes_in_half(const Formula& formula) {
  return std::ranges::any_of(formula.calls,
                             [](const Call& call) { return call.name.starts_with("half_"); });
}

/// Halves are converted in every shader, even one that computes on none.
FloatControls controls_for(const Adapter& adapter, bool is_half) {
  FloatControls controls{.keeps_specials = {32}};
  if (adapter.can_keep_special_halves) {
    controls.keeps_specials.push_back(16);
  }
  if (adapter.can_keep_subnormal_halves) {
    controls.keeps_subnormals = {16};
  }
  if (adapter.can_round_to_even) {
    controls.rounds_to_even = is_half ? std::vector{32U, 16U} : std::vector{32U};
  }
  return controls;
}

std::vector<uint32_t> linked_module(const Adapter& adapter, const PipelineKey& key) {
  const bool is_half = std::ranges::any_of(key.formulas, computes_in_half);
  if (is_half && !(adapter.info.has_half_arithmetic && adapter.can_keep_special_halves)) {
    fail(ErrorKind::Unsupported,
         "{} lacks shaderFloat16 with NaN and infinity, which half arithmetic needs; with "
         "<<arithmetic fp32>> it only stores halves",
         adapter.info.name);
  }
  return link(find_shader(std::string(key.shader) + (is_half ? "_half" : "")), key.formulas,
              controls_for(adapter, is_half));
}

}  // namespace

Pipelines::Pipelines(std::shared_ptr<const Device> device)
    : device_(std::move(device)),
      set_layout_(make_set_layout(*device_)),
      path_(cache_path(device_->adapter())) {
  const VolkDeviceTable& api = device_->api();
  layout_ = device_->create(
      api.vkCreatePipelineLayout, api.vkDestroyPipelineLayout,
      VkPipelineLayoutCreateInfo{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                 .setLayoutCount = 1,
                                 .pSetLayouts = &*set_layout_},
      kCompiling);
  const std::string saved = read_cache(path_);
  saved_bytes_ = saved.size();
  cache_ = device_->create(
      api.vkCreatePipelineCache, api.vkDestroyPipelineCache,
      VkPipelineCacheCreateInfo{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                .initialDataSize = saved.size(),
                                .pInitialData = saved.data()},
      kCompiling);
}

VkPipeline Pipelines::get(const PipelineKey& key) {
  const std::lock_guard lock(mutex_);
  auto found = pipelines_.find(key);
  if (found == pipelines_.end()) {
    found = pipelines_.emplace(key, compile(key)).first;
  }
  return *found->second;
}

Handle<VkPipeline> Pipelines::compile(const PipelineKey& key) const {
  const VolkDeviceTable& api = device_->api();
  const std::vector<uint32_t> code = linked_module(device_->adapter(), key);
  const Handle<VkShaderModule> module =
      device_->create(api.vkCreateShaderModule, api.vkDestroyShaderModule,
                      VkShaderModuleCreateInfo{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                               .codeSize = code.size() * sizeof(uint32_t),
                                               .pCode = code.data()},
                      kCompiling);
  std::vector<VkSpecializationMapEntry> entries;
  std::vector<uint32_t> values;
  for (const auto& [id, value] : key.constants) {
    entries.push_back({id, static_cast<uint32_t>(values.size() * sizeof(value)), sizeof(value)});
    values.push_back(value);
  }
  const VkSpecializationInfo constants{static_cast<uint32_t>(entries.size()), entries.data(),
                                       values.size() * sizeof(uint32_t), values.data()};
  VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = *module,
                .pName = "main",
                .pSpecializationInfo = &constants},
      .layout = *layout_};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = static_cast<uint32_t>(device_->adapter().subgroup_size)};
  if (key.needs_full_subgroups) {
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    chain(info.stage, subgroups);
  }
  VkPipeline pipeline = VK_NULL_HANDLE;
  check(api.vkCreateComputePipelines(device_->handle(), *cache_, 1, &info, nullptr, &pipeline),
        kCompiling);
  return {pipeline, [device = device_.get()](VkPipeline made) {
            device->api().vkDestroyPipeline(device->handle(), made, nullptr);
          }};
}

void Pipelines::save() {
  const std::lock_guard lock(mutex_);
  const auto read = device_->api().vkGetPipelineCacheData;
  size_t bytes = 0;
  if (read(device_->handle(), *cache_, &bytes, nullptr) != VK_SUCCESS || bytes <= saved_bytes_) {
    return;
  }
  std::string data(bytes, '\0');
  if (read(device_->handle(), *cache_, &bytes, data.data()) == VK_SUCCESS) {
    data.resize(saved_bytes_ = bytes);
    write_cache(path_, data);
  }
}

}  // namespace plumb::vulkan
