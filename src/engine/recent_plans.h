#pragma once

#include <functional>
#include <list>
#include <memory>

#include "engine/plan.h"
#include "support/cached.h"

namespace plumb {

/// An LRU cache of one segment's plans. Older plans may hold only a small amount of constants
/// beyond those that they share with the newest.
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
