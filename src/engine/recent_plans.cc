#include "engine/recent_plans.h"

#include <unordered_set>

namespace plumb {
namespace {

/// Older plans may hold constants of their own, such as a mask for each length, up to this size and
/// one part in so many of the newest plan's.
constexpr size_t kSpareBytes = size_t{2} << 20U;
constexpr size_t kSpareParts = 4;

size_t bytes_if_unshared(const Tensor& tensor) {
  return tensor.owner().use_count() == 1 ? tensor.byte_size() : 0;
}

/// The constants that are held for the sake of `plan`, beyond those in `shared`.
size_t own_bytes(const Plan& plan, const std::unordered_set<const void*>& shared) {
  size_t bytes = 0;
  for (const Buffer& buffer : plan.buffers) {
    if (!buffer.constant.is_derived()) {
      bytes += bytes_if_unshared(buffer.constant.given());
    } else if (!shared.contains(buffer.constant.identity())) {
      bytes += buffer.constant.byte_size();
    }
  }
  for (const PlanInput& input : plan.inputs) {
    bytes += bytes_if_unshared(input.known);
  }
  for (const PlanOutput& output : plan.outputs) {
    bytes +=
        output.tensor && !shared.contains(output.tensor.data()) ? output.tensor.byte_size() : 0;
  }
  return bytes;
}

/// Only a plan that runs again and again gains from writing its results in the same place.
void drop_results(Plan& plan) {
  for (PlanOutput& output : plan.outputs) {
    if (output.buffer != kNone) {
      output.tensor = {};
    }
  }
}

}  // namespace

std::shared_ptr<Plan> RecentPlans::find(const std::function<bool(const Plan&)>& fits) {
  for (auto place = plans_.begin(); place != plans_.end(); ++place) {
    std::shared_ptr<Plan> plan = place->lock();
    if (plan && fits(*plan)) {
      plans_.splice(plans_.begin(), plans_, place);
      return plan;
    }
    if (plan && place == plans_.begin()) {
      drop_results(*plan);
    }
  }
  return nullptr;
}

void RecentPlans::add(const std::shared_ptr<Plan>& plan) {
  if (!plans_.empty()) {
    make_way_for(*plan);
  }
  plans_.emplace_front(plan, Remaking::Costly);
}

void RecentPlans::make_way_for(const Plan& plan) {
  std::unordered_set<const void*> shared;
  size_t newest_bytes = 0;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.constant.size() > 0 && shared.insert(buffer.constant.identity()).second) {
      newest_bytes += buffer.constant.byte_size();
    }
  }
  for (const PlanOutput& output : plan.outputs) {
    shared.insert(output.tensor.data());
  }
  size_t count = 1;
  size_t bytes = 0;
  plans_.remove_if([&](const Cached<Plan>& kept) {
    const std::shared_ptr<Plan> older = kept.lock();
    if (!older) {
      return true;
    }
    bytes += own_bytes(*older, shared);
    return ++count > kMostPlans || bytes > kSpareBytes + newest_bytes / kSpareParts;
  });
}

}  // namespace plumb
