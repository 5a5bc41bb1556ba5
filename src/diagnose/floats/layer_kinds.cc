#include "diagnose/floats/layer_kinds.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <tuple>

namespace plumb {
namespace {

/// How far a kind looks along the graph, in each direction.
constexpr int kReach = 2;

/// For each of `count` items, a number that is the same for those with the same key.
template <typename KeyOf>
std::vector<size_t> number_by(size_t count, const KeyOf& key_of) {
  std::map<decltype(key_of(0)), size_t> numbers;
  std::vector<size_t> result;
  for (size_t i = 0; i < count; ++i) {
    result.push_back(numbers.try_emplace(key_of(i), numbers.size()).first->second);
  }
  return result;
}

auto outline_of(const Layer& layer) {
  std::vector<std::pair<DType, bool>> inputs;
  for (const ValueId id : layer.node->inputs) {
    inputs.emplace_back(id == kNone ? DType::Undefined : layer.graph->value(id).dtype,
                        static_cast<bool>(layer.graph->constant(id)));
  }
  return std::tuple(layer.node->op->type(), layer.type, std::move(inputs),
                    layer.node->outputs.size());
}

/// Tells layers apart by the kinds of their neighbours as well.
std::vector<size_t> refined(const MixedModel& model, const std::vector<size_t>& kinds) {
  return number_by(kinds.size(), [&](size_t id) {
    std::vector<size_t> writers;
    for (const Site& site : model.sites_of(id)) {
      const size_t writer = model.writer_of(model.value_at(site));
      writers.push_back(writer == kNone ? kNone : kinds[writer]);
    }
    std::set<size_t> followers;
    for (const size_t follower : model.followers_of(id)) {
      followers.insert(kinds[follower]);
    }
    return std::tuple(kinds[id], std::move(writers), std::move(followers));
  });
}

}  // namespace

LayerKinds::LayerKinds(const MixedModel& model, const LayerSet& large, const LayerSet& small) {
  const size_t count = model.layers().size();
  std::vector<size_t> kinds = number_by(
      count, [&](size_t id) { return std::pair(outline_of(model.layer(id)), large.contains(id)); });
  for (int step = 0; step < kReach; ++step) {
    kinds = refined(model, kinds);
  }
  // A few tiny values turn up by chance, so a neighbour's would make too many kinds.
  kinds_ = number_by(count, [&](size_t id) { return std::pair(kinds[id], small.contains(id)); });
}

std::vector<std::vector<size_t>> LayerKinds::sort_out(const std::vector<LayerSet>& groups) const {
  const std::vector<size_t> numbers = number_by(groups.size(), [&](size_t place) {
    std::vector<size_t> kinds;
    for (const size_t layer : groups[place]) {
      kinds.push_back(kind_of(layer));
    }
    return kinds;
  });
  std::vector<std::vector<size_t>> lists;
  for (size_t place = 0; place < groups.size(); ++place) {
    lists.resize(std::max(lists.size(), numbers[place] + 1));
    lists[numbers[place]].push_back(place);
  }
  return lists;
}

std::vector<LayerSet> LayerKinds::split(const LayerSet& layers) const {
  std::map<size_t, size_t> places;
  std::vector<LayerSet> parts;
  for (const size_t layer : layers) {
    const size_t place = places.try_emplace(kind_of(layer), places.size()).first->second;
    parts.resize(places.size());
    parts[place].insert(layer);
  }
  return parts;
}

std::vector<size_t> spread_over(const std::vector<size_t>& items, size_t count) {
  if (items.size() <= count) {
    return items;
  }
  std::vector<size_t> chosen;
  for (size_t i = 0; i < count; ++i) {
    chosen.push_back(items[i * (items.size() - 1) / std::max<size_t>(count - 1, 1)]);
  }
  return chosen;
}

}  // namespace plumb
