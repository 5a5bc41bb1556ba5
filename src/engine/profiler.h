#pragma once

#include <chrono>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/engine.h"

namespace plumb {

/// Adds up the time of a run's steps. Steps of one node on one kernel share an entry, so a loop's
/// body is listed once however often it runs.
class Profiler {
 public:
  /// Charges the time since the last call to a step that has just ended. `nodes` is not empty.
  void record(const Graph& graph, std::span<const NodeId> nodes, const std::string& kernel,
              int64_t macs);

  std::vector<StepProfile> steps() && { return std::move(steps_); }

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
  std::map<std::pair<const Node*, std::string>, size_t> places_;
  std::vector<StepProfile> steps_;
};

}  // namespace plumb
