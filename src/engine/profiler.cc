#include "engine/profiler.h"

#include <algorithm>

namespace plumb {

void Profiler::record(const Graph& graph, const Step& step,
                      std::span<const double> dispatch_seconds) {
  double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - last_).count();
  for (size_t i = 0; i < step.dispatches.size(); ++i) {
    add(graph, step.dispatches[i], dispatch_seconds[i]).is_on_device = true;
    seconds -= dispatch_seconds[i];
  }
  StepProfile& entry = add(graph, step.work, std::max(seconds, 0.0));
  entry.submissions += step.transferred_bytes > 0 ? 1 : 0;
  entry.transferred_bytes += step.transferred_bytes;
  last_ = std::chrono::steady_clock::now();
}

StepProfile& Profiler::add(const Graph& graph, const Work& work, double seconds) {
  const auto [place, is_new] =
      places_.try_emplace({&graph.node(work.nodes.at(0)), work.kernel}, steps_.size());
  if (is_new) {
    std::vector<std::string> names;
    for (const NodeId id : work.nodes) {
      names.insert(names.end(), graph.node(id).sources.begin(), graph.node(id).sources.end());
    }
    steps_.push_back({std::move(names), work.kernel});
  }
  StepProfile& entry = steps_[place->second];
  entry.macs += work.macs;
  entry.seconds += seconds;
  return entry;
}

}  // namespace plumb
