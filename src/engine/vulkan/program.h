#pragma once

// The device's share of a plan.

#include <memory>
#include <optional>
#include <vector>

#include "engine/plan.h"
#include "engine/vulkan/device_buffer.h"
#include "engine/vulkan/pipelines.h"

namespace plumb::vulkan {

/// The bytes that a shader or a copy reaches: in the arena, among the weights, or else in the
/// program's table.
struct Region {
  BufferId buffer = kNone;
  std::shared_ptr<const DeviceBuffer> weights;
  size_t offset = 0;  ///< In the arena, it is known once that is laid out.
  size_t bytes = 0;
};

struct Dispatch {
  VkPipeline pipeline = VK_NULL_HANDLE;
  int64_t workgroups = 0;
  Region parameters;
  std::vector<Region> operands;  ///< The result first.
};

/// What a device does between two steps of the host. Those of its step's operands that are
/// uploaded come first.
struct Submission {
  std::vector<Region> uploads;
  std::vector<Dispatch> dispatches;
  std::vector<Region> downloads;
};

/// What the programs of one stream share. It grows for the largest of them.
struct Scratch {
  std::unique_ptr<DeviceBuffer> arena;
  std::unique_ptr<DeviceBuffer> staging;
  size_t growths = 0;
};

class Program {
 public:
  /// The scratch must outlive it.
  Program(std::shared_ptr<Pipelines> pipelines, Scratch& scratch);
  ~Program();

  /// Lays out the arena, and uploads `table`: the dispatches' parameters and small constants.
  void load(std::vector<Submission> submissions, const std::vector<std::byte>& table);

  void run(size_t submission, const StepArguments& arguments);

 private:
  struct Recording;

  void lay_out();
  void reserve_scratch();
  VkDescriptorBufferInfo place_of(const Region& region) const;
  void describe_operands(const Submission& submission, Recording& recording) const;
  void record(const Submission& submission, const Recording& recording, bool is_timed,
              VkCommandBuffer commands) const;
  void read_times(const Recording& recording, std::span<double> seconds) const;

  std::shared_ptr<Pipelines> pipelines_;
  const Device& device_;
  Scratch& scratch_;
  std::vector<Submission> submissions_;
  std::shared_ptr<const DeviceBuffer> table_;
  size_t arena_bytes_ = 0;
  size_t staging_bytes_ = 0;

  std::vector<std::unique_ptr<Recording>> recordings_;  // by submission, once it has run
  size_t recorded_growths_ = 0;
};

/// For each dispatch, whether it must wait for those since the last barrier: it reads what one of
/// them writes, or writes where one reads or writes.
std::vector<bool> find_barriers(const std::vector<Dispatch>& dispatches);

}  // namespace plumb::vulkan
