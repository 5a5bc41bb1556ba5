#include "engine/profiler.h"

namespace plumb {

void Profiler::record(const Graph& graph, std::span<const NodeId> nodes, const std::string& kernel,
                      int64_t macs) {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - last_;
  const auto [place, is_new] = places_.try_emplace({&graph.node(nodes[0]), kernel}, steps_.size());
  if (is_new) {
    std::vector<std::string> names;
    for (const NodeId id : nodes) {
      names.insert(names.end(), graph.node(id).sources.begin(), graph.node(id).sources.end());
    }
    steps_.push_back({std::move(names), kernel});
  }
  steps_[place->second].macs += macs;
  steps_[place->second].seconds += elapsed.count();
  last_ = std::chrono::steady_clock::now();
}

}  // namespace plumb
