#pragma once

#include <chrono>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/engine.h"
#include "engine/plan.h"

namespace plumb {

/// Adds up the time of a run's steps. Steps of one node on one kernel share an entry, so a loop's
/// body is listed once however often it runs.
class Profiler {
 public:
  /// Charges the time since the last call to a step that has just ended, less that of its
  /// dispatches, which have entries of their own.
  void record(const Graph& graph, const Step& step, std::span<const double> dispatch_seconds);

  std::vector<StepProfile> steps() && { return std::move(steps_); }

 private:
  StepProfile& add(const Graph& graph, const Work& work, double seconds);

  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
  std::map<std::pair<const Node*, std::string>, size_t> places_;
  std::vector<StepProfile> steps_;
};

}  // namespace plumb
