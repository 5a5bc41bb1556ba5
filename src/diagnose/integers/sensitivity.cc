#include "diagnose/integers/sensitivity.h"

namespace plumb {
namespace {

constexpr size_t kMostSamples = 7;

/// All of a few samples, or an even spread of many.
SampleIds choose_samples(size_t count, size_t worst_sample) {
  std::set<size_t> chosen = {worst_sample};
  for (size_t i = 0; i < kMostSamples && chosen.size() < kMostSamples; ++i) {
    chosen.insert(i * count / kMostSamples);
  }
  return {chosen.begin(), chosen.end()};
}

}  // namespace

Sensitivity::Sensitivity(const Quantizers& quantizers, Comparator& comparator, size_t worst_sample)
    : quantizers_(quantizers),
      comparator_(comparator),
      samples_(choose_samples(comparator.workspace().samples().size(), worst_sample)) {
  const std::vector<Quantizer>& all = quantizers.all();
  for (size_t i = 0; i < all.size(); ++i) {
    comparator.workspace().report("Rounding one thing at a time", i, all.size());
    effects_.push_back({i, all[i], score(quantizers.with_only({i}))});
  }
  std::stable_sort(effects_.begin(), effects_.end(),
                   [](const Effect& a, const Effect& b) { return a.score.db < b.score.db; });
}

Score Sensitivity::score(Graph variant) const {
  return comparator_.try_out(std::move(variant), samples_);
}

double Sensitivity::db_without(const QuantizerSet& spared) const {
  QuantizerSet active;
  for (size_t i = 0; i < effects_.size(); ++i) {
    if (!spared.contains(i)) {
      active.insert(i);
    }
  }
  return score(quantizers_.with_only(active)).db;
}

QuantizerSet Sensitivity::worst(size_t count) const {
  QuantizerSet set;
  for (size_t i = 0; i < count; ++i) {
    set.insert(effects_[i].position);
  }
  return set;
}

std::optional<QuantizerSet> Sensitivity::culprits(double goal_db) const {
  size_t enough = effects_.size();
  if (enough == 0 || db_without(worst(enough)) < goal_db) {
    return std::nullopt;
  }
  for (size_t too_few = 0; enough - too_few > 1;) {
    const size_t middle = (too_few + enough) / 2;
    (db_without(worst(middle)) >= goal_db ? enough : too_few) = middle;
  }
  QuantizerSet spared = worst(enough);
  for (size_t i = enough; i > 0 && spared.size() > 1; --i) {
    spared.erase(effects_[i - 1].position);
    if (db_without(spared) < goal_db) {
      spared.insert(effects_[i - 1].position);
    }
  }
  return spared;
}

Quantizer quantizer_of(const Graph& graph, ValueId id, int bits) {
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
