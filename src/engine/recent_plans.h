#pragma once

#include <functional>
#include <list>
#include <memory>

#include "engine/plan.h"
#include "support/cached.h"

namespace plumb {

/// The plans of one segment that were used last. Together they hold little more than the newest.
class RecentPlans {
 public:
  static constexpr size_t kMostPlans = 16;

  /// Null if none fits. The one that does becomes the newest.
  std::shared_ptr<Plan> find(const std::function<bool(const Plan&)>& fits);

  void add(const std::shared_ptr<Plan>& plan);

 private:
  void make_way_for(const Plan& plan);

  std::list<Cached<Plan>> plans_;  // newest first
};

}  // namespace plumb
