#include "quantize/causes/sensitivity.h"

namespace plumb {
namespace {

constexpr size_t kMostSamples = 7;

/// All of a few samples, or an even spread of many.
SampleIds choose_samples(size_t count, size_t telling) {
  std::set<size_t> chosen = {telling};
  for (size_t i = 0; i < kMostSamples && chosen.size() < kMostSamples; ++i) {
    chosen.insert(i * count / kMostSamples);
  }
  return {chosen.begin(), chosen.end()};
}

}  // namespace

Sensitivity::Sensitivity(const Roundings& roundings, Judge& judge, size_t telling)
    : roundings_(roundings),
      judge_(judge),
      samples_(choose_samples(judge.laboratory().samples().size(), telling)) {
  const std::vector<Rounding>& all = roundings.all();
  for (size_t i = 0; i < all.size(); ++i) {
    judge.laboratory().report("Rounding one thing at a time", i, all.size());
    effects_.push_back({i, all[i], score(roundings.with_only({i}))});
  }
  std::stable_sort(effects_.begin(), effects_.end(),
                   [](const Effect& a, const Effect& b) { return a.score.db < b.score.db; });
}

Score Sensitivity::score(Graph variant) const {
  return judge_.try_out(std::move(variant), samples_);
}

double Sensitivity::db_without(const RoundingSet& spared) const {
  RoundingSet active;
  for (size_t i = 0; i < effects_.size(); ++i) {
    if (!spared.contains(i)) {
      active.insert(i);
    }
  }
  return score(roundings_.with_only(active)).db;
}

RoundingSet Sensitivity::worst(size_t count) const {
  RoundingSet set;
  for (size_t i = 0; i < count; ++i) {
    set.insert(effects_[i].position);
  }
  return set;
}

std::optional<RoundingSet> Sensitivity::culprits(double goal_db) const {
  size_t enough = effects_.size();
  if (enough == 0 || db_without(worst(enough)) < goal_db) {
    return std::nullopt;
  }
  for (size_t too_few = 0; enough - too_few > 1;) {
    const size_t middle = (too_few + enough) / 2;
    (db_without(worst(middle)) >= goal_db ? enough : too_few) = middle;
  }
  RoundingSet spared = worst(enough);
  for (size_t i = enough; i > 0 && spared.size() > 1; --i) {
    spared.erase(effects_[i - 1].position);
    if (db_without(spared) < goal_db) {
      spared.insert(effects_[i - 1].position);
    }
  }
  return spared;
}

Rounding rounding_of(const Graph& graph, ValueId id, int bits) {
  const std::string& tensor = graph.value(id).name;
  NodeId node = graph.producer(id);
  if (node == kNone && !graph.consumers(id).empty()) {
    node = graph.consumers(id).front();
  }
  if (node == kNone) {
    return {.node = tensor, .op = "input", .tensor = tensor, .bits = bits};
  }
  return {.node = graph.node(node).name,
          .op = graph.node(node).op->type(),
          .tensor = tensor,
          .bits = bits};
}

}  // namespace plumb
