#include "engine/vulkan/backend.h"

#include "engine/vulkan/compiler.h"
#include "support/error.h"

namespace plumb::vulkan {
namespace {

class VulkanStream final : public Stream {
 public:
  explicit VulkanStream(std::shared_ptr<Pipelines> pipelines) : pipelines_(std::move(pipelines)) {}

  std::unique_ptr<Compiler> compiler(const EngineOptions& options, ThreadPool& pool) override {
    return make_compiler(options, pool, pipelines_, scratch_);
  }

 private:
  std::shared_ptr<Pipelines> pipelines_;
  Scratch scratch_;
};

class VulkanBackend final : public Backend {
 public:
  explicit VulkanBackend(Adapter adapter)
      : pipelines_(
            std::make_shared<Pipelines>(std::make_shared<const Device>(std::move(adapter)))) {}

  const DeviceInfo& device() const override { return pipelines_->device()->adapter().info; }
  std::unique_ptr<Stream> open_stream() const override {
    return std::make_unique<VulkanStream>(pipelines_);
  }

 private:
  std::shared_ptr<Pipelines> pipelines_;
};

}  // namespace

std::vector<DeviceInfo> list_devices() {
  try {
    std::vector<DeviceInfo> devices;
    for (const Adapter& adapter : find_adapters()) {
      devices.push_back(adapter.info);
    }
    return devices;
  } catch (const Error&) {
    return {};
  }
}

std::shared_ptr<const Backend> open_backend(std::string_view choice) {
  return open_backend(choose_adapter(find_adapters(), choice));
}

std::shared_ptr<const Backend> open_backend(Adapter adapter) {
  return std::make_shared<const VulkanBackend>(std::move(adapter));
}

}  // namespace plumb::vulkan
