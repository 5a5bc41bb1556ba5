#include "engine/vulkan/program.h"

#include <algorithm>
#include <array>
#include <map>

#include "engine/arena.h"
#include "engine/vulkan/launch.h"
#include "kernels/parallel.h"

namespace plumb::vulkan {
namespace {

constexpr std::string_view kRecording = "record its commands";

/// Calls `visit` on each region in the arena, with the moment at which it is used.
template <typename Visit>
void for_each_use(std::vector<Submission>& submissions, const Visit& visit) {
  size_t moment = 0;
  const auto use = [&](std::vector<Region>& regions) {
    for (Region& region : regions) {
      if (region.buffer != kNone) {
        visit(region, moment);
      }
    }
    ++moment;
  };
  for (Submission& submission : submissions) {
    use(submission.uploads);
    for (Dispatch& dispatch : submission.dispatches) {
      use(dispatch.operands);
    }
    use(submission.downloads);
  }
}

/// Calls `visit` with each transfer's position among the step's operands and in the staging buffer.
/// Returns the room that they take there.
template <typename Visit>
size_t for_each_transfer(const Submission& submission, const Visit& visit) {
  size_t operand = 0;
  size_t staged_at = 0;
  for (const std::vector<Region>* regions : {&submission.uploads, &submission.downloads}) {
    for (const Region& region : *regions) {
      visit(region, regions == &submission.uploads, operand++, staged_at);
      staged_at += aligned(region.bytes);
    }
  }
  return staged_at;
}

bool overlap(const Region& a, const Region& b) {
  return a.buffer != kNone && b.buffer != kNone && a.offset < b.offset + b.bytes &&
         b.offset < a.offset + a.bytes;
}

bool conflict(const Dispatch& a, const Dispatch& b) {
  const auto touches_result_of = [](const Dispatch& user, const Dispatch& writer) {
    return std::ranges::any_of(
        user.operands, [&](const Region& region) { return overlap(region, writer.operands[0]); });
  };
  return touches_result_of(a, b) || touches_result_of(b, a);
}

}  // namespace

std::vector<bool> find_barriers(const std::vector<Dispatch>& dispatches) {
  // So many keep any device busy, and the bound keeps the search linear.
  constexpr ptrdiff_t kMostAtOnce = 64;
  std::vector<bool> waits;
  for (auto first = dispatches.begin(), next = first; next != dispatches.end(); ++next) {
    waits.push_back(next - first == kMostAtOnce || std::any_of(first, next, [&](const Dispatch& d) {
                      return conflict(d, *next);
                    }));
    first = waits.back() ? next : first;
  }
  return waits;
}

struct Program::Recording {
  Handle<VkDescriptorPool> pool;
  std::vector<VkDescriptorSet> sets;
  Handle<VkQueryPool> timestamps;
  std::optional<CommandBuffer> plain;
  std::optional<CommandBuffer> timed;
};

Program::Program(std::shared_ptr<Pipelines> pipelines, Scratch& scratch)
    : pipelines_(std::move(pipelines)), device_(*pipelines_->device()), scratch_(scratch) {}

Program::~Program() = default;

void Program::load(std::vector<Submission> submissions, const std::vector<std::byte>& table) {
  submissions_ = std::move(submissions);
  recordings_.resize(submissions_.size());
  lay_out();
  table_ = upload(pipelines_->device(), table.size(),
                  [&](std::byte* to) { std::ranges::copy(table, to); });
}

void Program::lay_out() {
  std::map<BufferId, size_t> places;
  std::vector<Lifetime> lifetimes;
  for_each_use(submissions_, [&](const Region& region, size_t moment) {
    const auto [place, is_new] = places.try_emplace(region.buffer, lifetimes.size());
    if (is_new) {
      lifetimes.push_back({aligned(region.bytes), moment});
    }
    lifetimes[place->second].last = moment;
  });
  const ArenaLayout layout = lay_out_arena(lifetimes);
  for_each_use(submissions_, [&](Region& region, size_t /*moment*/) {
    region.offset = layout.offsets[places[region.buffer]];
  });
  arena_bytes_ = layout.bytes;
  for (const Submission& submission : submissions_) {
    staging_bytes_ = std::max(staging_bytes_, for_each_transfer(submission, [](auto...) {}));
  }
}

/// Nothing in the scratch outlasts a plan's run, and a plan's first submission makes room for all.
void Program::reserve_scratch() {
  const auto reserve = [&](std::unique_ptr<DeviceBuffer>& buffer, size_t bytes,
                           DeviceBuffer::Use use) {
    if (!buffer || buffer->size() < bytes) {
      ++scratch_.growths;
      buffer.reset();
      buffer = std::make_unique<DeviceBuffer>(pipelines_->device(), bytes, use);
    }
  };
  reserve(scratch_.arena, arena_bytes_, DeviceBuffer::Use::Shaders);
  reserve(scratch_.staging, staging_bytes_, DeviceBuffer::Use::Staging);
  if (std::exchange(recorded_growths_, scratch_.growths) != scratch_.growths) {
    std::ranges::fill(recordings_, nullptr);
  }
}

VkDescriptorBufferInfo Program::place_of(const Region& region) const {
  const DeviceBuffer& buffer = region.buffer != kNone ? *scratch_.arena
                               : region.weights       ? *region.weights
                                                      : *table_;
  return {buffer.handle(), region.offset, aligned(region.bytes)};
}

void Program::describe_operands(const Submission& submission, Recording& recording) const {
  const auto count = static_cast<uint32_t>(submission.dispatches.size());
  if (count == 0) {
    return;
  }
  const VolkDeviceTable& api = device_.api();
  const std::array<VkDescriptorPoolSize, 2> sizes = {
      {{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, count},
       {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, count * Launch::kMostOperands}}};
  recording.pool = device_.create(
      api.vkCreateDescriptorPool, api.vkDestroyDescriptorPool,
      VkDescriptorPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                 .maxSets = count,
                                 .poolSizeCount = sizes.size(),
                                 .pPoolSizes = sizes.data()},
      kRecording);
  const std::vector<VkDescriptorSetLayout> layouts(count, pipelines_->set_layout());
  const VkDescriptorSetAllocateInfo allocation{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                               nullptr, *recording.pool, count, layouts.data()};
  recording.sets.resize(count);
  check(api.vkAllocateDescriptorSets(device_.handle(), &allocation, recording.sets.data()),
        kRecording);

  for (size_t i = 0; i < count; ++i) {
    const Dispatch& dispatch = submission.dispatches[i];
    // Every descriptor must be valid, so those that the shader leaves unused point at its
    // parameters.
    std::vector<VkDescriptorBufferInfo> places(1 + Launch::kMostOperands,
                                               place_of(dispatch.parameters));
    std::ranges::transform(dispatch.operands, places.begin() + 1,
                           [this](const Region& region) { return place_of(region); });
    std::array<VkWriteDescriptorSet, 3> writes{};
    for (uint32_t binding = 0; binding < writes.size(); ++binding) {
      writes[binding] = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                         .dstSet = recording.sets[i],
                         .dstBinding = binding,
                         .descriptorCount = binding < 2 ? 1 : Launch::kMostOperands - 1,
                         .descriptorType = sizes[binding == 0 ? 0 : 1].type,
                         .pBufferInfo = &places[binding]};
    }
    api.vkUpdateDescriptorSets(device_.handle(), writes.size(), writes.data(), 0, nullptr);
  }
}

void Program::record(const Submission& submission, const Recording& recording, bool is_timed,
                     VkCommandBuffer commands) const {
  const VolkDeviceTable& api = device_.api();
  const auto transfer = [&](bool uploading) {
    for_each_transfer(submission, [&](const Region& region, bool is_upload, size_t, size_t at) {
      const std::array buffers = {scratch_.arena->handle(), scratch_.staging->handle()};
      const std::array offsets = {region.offset, at};
      const size_t from = uploading ? 1 : 0;
      const VkBufferCopy copy{offsets[from], offsets[1 - from], region.bytes};
      if (is_upload == uploading) {
        api.vkCmdCopyBuffer(commands, buffers[from], buffers[1 - from], 1, &copy);
      }
    });
  };
  const auto stamp = [&](size_t query) {
    if (is_timed) {
      api.vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, *recording.timestamps,
                              static_cast<uint32_t>(query));
    }
  };
  if (is_timed) {
    api.vkCmdResetQueryPool(commands, *recording.timestamps, 0,
                            static_cast<uint32_t>(submission.dispatches.size() + 1));
  }
  transfer(true);
  record_barrier(device_, commands, /*with_transfers=*/true);
  stamp(0);
  const std::vector<bool> waits = find_barriers(submission.dispatches);
  for (size_t i = 0; i < submission.dispatches.size(); ++i) {
    const Dispatch& dispatch = submission.dispatches[i];
    if (waits[i] || is_timed) {
      record_barrier(device_, commands, /*with_transfers=*/false);
    }
    api.vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, dispatch.pipeline);
    api.vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines_->layout(), 0,
                                1, &recording.sets[i], 0, nullptr);
    const int64_t lines =
        divide_up(dispatch.workgroups, device_.adapter().limits().maxComputeWorkGroupCount[0]);
    api.vkCmdDispatch(commands, static_cast<uint32_t>(divide_up(dispatch.workgroups, lines)),
                      static_cast<uint32_t>(lines), 1);
    stamp(i + 1);
  }
  record_barrier(device_, commands, /*with_transfers=*/true);
  transfer(false);
}

void Program::read_times(const Recording& recording, std::span<double> seconds) const {
  const Adapter& adapter = device_.adapter();
  std::vector<uint64_t> ticks(seconds.size() + 1);
  check(device_.api().vkGetQueryPoolResults(
            device_.handle(), *recording.timestamps, 0, static_cast<uint32_t>(ticks.size()),
            ticks.size() * sizeof(uint64_t), ticks.data(), sizeof(uint64_t),
            VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "time its work");
  const uint64_t valid = ~uint64_t{0} >> (64 - adapter.timestamp_bits);
  for (size_t i = 0; i < seconds.size(); ++i) {
    seconds[i] = 1e-9 * adapter.limits().timestampPeriod *
                 static_cast<double>((ticks[i + 1] - ticks[i]) & valid);
  }
}

void Program::run(size_t submission, const StepArguments& arguments) {
  const Submission& work = submissions_[submission];
  reserve_scratch();
  if (!recordings_[submission]) {
    auto made = std::make_unique<Recording>();
    describe_operands(work, *made);
    recordings_[submission] = std::move(made);
  }
  Recording& recording = *recordings_[submission];
  const bool is_timed = !arguments.dispatch_seconds.empty() && device_.adapter().timestamp_bits > 0;
  std::optional<CommandBuffer>& commands = is_timed ? recording.timed : recording.plain;
  if (!commands) {
    if (is_timed) {
      recording.timestamps = device_.create(
          device_.api().vkCreateQueryPool, device_.api().vkDestroyQueryPool,
          VkQueryPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                .queryCount = static_cast<uint32_t>(work.dispatches.size() + 1)},
          kRecording);
    }
    commands.emplace(device_,
                     [&](VkCommandBuffer into) { record(work, recording, is_timed, into); });
  }
  std::byte* const staging = scratch_.staging->mapped();
  for_each_transfer(work, [&](const Region& region, bool is_upload, size_t operand, size_t at) {
    std::copy_n(arguments.operands[operand], is_upload ? region.bytes : 0, staging + at);
  });
  commands->run();
  for_each_transfer(work, [&](const Region& region, bool is_upload, size_t operand, size_t at) {
    std::copy_n(staging + at, is_upload ? 0 : region.bytes, arguments.operands[operand]);
  });
  if (is_timed) {
    read_times(recording, arguments.dispatch_seconds);
  }
}

}  // namespace plumb::vulkan
