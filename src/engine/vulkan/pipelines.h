#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/vulkan/device.h"
#include "engine/vulkan/linker.h"

namespace plumb::vulkan {

/// All that a pipeline is compiled from. Sizes are not among it, so one serves many layers.
struct PipelineKey {
  std::string_view shader;
  std::map<uint32_t, uint32_t> constants;  ///< Specialization constants, by id.
  std::vector<Formula> formulas;
  bool needs_full_subgroups = false;

  auto operator<=>(const PipelineKey&) const = default;
};

/// A device's pipelines, which all have one layout. The driver's compiled code is kept on disk, in
/// plumb/ under the user's cache folder. Threads may share them.
class Pipelines {
 public:
  explicit Pipelines(std::shared_ptr<const Device> device);

  const std::shared_ptr<const Device>& device() const { return device_; }
  VkDescriptorSetLayout set_layout() const { return *set_layout_; }
  VkPipelineLayout layout() const { return *layout_; }

  VkPipeline get(const PipelineKey& key);

  /// Writes the file, if the driver has added to it. A folder that cannot be written is no error.
  void save();

 private:
  Handle<VkPipeline> compile(const PipelineKey& key) const;

  std::shared_ptr<const Device> device_;
  Handle<VkDescriptorSetLayout> set_layout_;
  Handle<VkPipelineLayout> layout_;
  std::string path_;
  size_t saved_bytes_ = 0;
  Handle<VkPipelineCache> cache_;
  std::mutex mutex_;
  std::map<PipelineKey, Handle<VkPipeline>> pipelines_;
};

}  // namespace plumb::vulkan
