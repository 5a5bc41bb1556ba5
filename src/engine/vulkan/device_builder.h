#pragma once

#include <map>
#include <memory>
#include <vector>

#include "engine/plan_builder.h"
#include "engine/vulkan/launch.h"
#include "engine/vulkan/program.h"

namespace plumb::vulkan {

/// Builds a plan that has buffers and dispatches on a device besides the host's. Dispatches gather
/// until the host needs a result, and then become one step. Steps of the host that are emitted in
/// the meantime run before it, so preparing a mask does not split a submission.
class DeviceBuilder final : public PlanBuilder {
 public:
  DeviceBuilder(const EngineOptions& options, ThreadPool& pool,
                std::shared_ptr<Pipelines> pipelines, Scratch& scratch);

  /// While one lives, new buffers go to the device, in the type that is asked for.
  class OnDevice {
   public:
    explicit OnDevice(DeviceBuilder& builder)
        : builder_(builder), was_on_device_(std::exchange(builder.allocates_on_device_, true)) {}
    OnDevice(const OnDevice&) = delete;
    OnDevice& operator=(const OnDevice&) = delete;
    ~OnDevice() { builder_.allocates_on_device_ = was_on_device_; }

   private:
    DeviceBuilder& builder_;
    bool was_on_device_;
  };

  const Adapter& adapter() const { return pipelines_->device()->adapter(); }

  using PlanBuilder::allocate;
  View allocate(DType dtype, const Shape& shape, const AxisOrder& order) override;
  void copy(const View& from, const View& to) override;
  void forget_copies(const View& view) override;

  /// The same elements where shaders reach them. A constant stays as it is until it is launched.
  View on_device(const View& view);

  /// Dense copies of these views on the host, in the types that carry them.
  std::vector<View> download(const std::vector<View>& views);

  DType stored_type(const View& view) const override;

  /// Whether one binding reaches the whole buffer of a view, or all that is uploaded of a constant.
  bool can_bind(const View& view) const;
  bool can_bind(size_t bytes) const;

  void launch(Launch launch);

  void finish(Plan& plan) && override;

 private:
  Region bind(Matrix& operand);
  Region bind_constant(Matrix& operand);
  Region add_to_table(std::span<const std::byte> bytes);
  View whole_buffer_of(const View& view) const;

  std::shared_ptr<Pipelines> pipelines_;
  std::shared_ptr<Program> program_;
  bool allocates_on_device_ = false;
  std::map<BufferId, View> twins_;  // of the host's buffers, on the device
  std::map<BufferId, DType> downloaded_from_;

  std::vector<std::byte> table_;
  std::vector<Submission> submissions_;
  Submission pending_;
  std::vector<View> pending_uploads_;
  std::vector<Work> pending_work_;
};

}  // namespace plumb::vulkan
