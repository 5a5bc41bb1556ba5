#include "diagnose/floats/shrink_copies.h"

#include <algorithm>

#include "support/budget.h"

namespace plumb {
namespace {

/// If each of this many layers of a kind is needed, all are taken to be. Were only half of them
/// needed, that would be a mistake once in 64 times.
constexpr size_t kLayersTriedOfAKind = 6;

constexpr size_t kBundles = 8;

LayerSet layers_of(const std::vector<LayerSet>& parts, const Sites& chosen) {
  LayerSet layers;
  for (const size_t part : chosen) {
    layers.insert(parts[part].begin(), parts[part].end());
  }
  return layers;
}

}  // namespace

std::optional<ShrunkCopies> shrink_copies(const LayerKinds& kinds, const LayerSet& layers,
                                          double db, const Minimization& search) {
  std::vector<LayerSet> parts = kinds.split(layers);
  if (std::none_of(parts.begin(), parts.end(),
                   [](const LayerSet& part) { return part.size() > kMostCopiesTriedSingly; })) {
    return std::nullopt;
  }
  std::erase_if(parts, [](const LayerSet& part) { return part.size() <= kFewCopies; });
  std::vector<Sites> singles;
  LayerSet rare = layers;
  for (const LayerSet& part : parts) {
    singles.push_back({singles.size()});
    rare = without(std::move(rare), part);
  }
  size_t trials = 0;
  const Oracle by_kind = [&](const Sites& chosen, double needed_db) {
    ++trials;
    return search.oracle(united(layers_of(parts, chosen), rare), needed_db);
  };
  const Minimum least = minimize(
      std::move(singles), db, {by_kind, search.goal_db, DropOrder::LastFirst, search.most_trials});

  const LayerSet left = united(layers_of(parts, least.sites), rare);
  const auto is_needed = [&](size_t layer) {
    return trials++ < search.most_trials && !Budget::is_spent(kTimeForMinimizing) &&
           search.oracle(without(left, {layer}), search.goal_db) < search.goal_db;
  };
  LayerSet repeated;
  try {
    for (const size_t part : least.sites) {
      const std::vector<size_t> tried =
          spread_over({parts[part].begin(), parts[part].end()}, kLayersTriedOfAKind);
      if (std::all_of(tried.begin(), tried.end(), is_needed)) {
        repeated = united(std::move(repeated), parts[part]);
      }
    }
  } catch (const Stopped&) {
    // The layers that are left still reach the goal.
  }
  return ShrunkCopies{repeated, without(left, repeated), least.db};
}

std::vector<LayerSet> bundled(std::vector<LayerSet> groups) {
  if (groups.size() <= kMostCopiesTriedSingly) {
    return groups;
  }
  std::vector<LayerSet> bundles(kBundles);
  for (size_t i = 0; i < groups.size(); ++i) {
    bundles[i * kBundles / groups.size()].merge(groups[i]);
  }
  return bundles;
}

}  // namespace plumb
