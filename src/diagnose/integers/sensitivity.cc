#include "diagnose/integers/sensitivity.h"

#include <algorithm>
#include <set>

namespace plumb {
namespace {

/// Every quantizer costs a run of each of these samples, so they are few.
constexpr size_t kMostTrialSamples = 7;
constexpr size_t kMostRangeSamples = 16;

/// All of a few samples, or an even spread of many.
SampleIds choose_samples(const SampleIds& all, size_t worst) {
  std::set<size_t> chosen = {worst};
  for (size_t i = 0; i < kMostTrialSamples && chosen.size() < kMostTrialSamples; ++i) {
    chosen.insert(all[i * all.size() / kMostTrialSamples]);
  }
  return {chosen.begin(), chosen.end()};
}

/// The ranges against which causes are tested: on the first few of `samples`, and on the worst.
RangeStatistics measure_ranges(const Graph& graph, Workspace& workspace, SampleIds samples,
                               size_t worst_sample) {
  samples.resize(std::min(samples.size(), kMostRangeSamples));
  if (worst_sample > samples.back()) {
    samples.push_back(worst_sample);
  }
  RangeStatistics ranges;
  ranges.run(workspace, graph, samples);
  return ranges;
}

}  // namespace

Sensitivity::Sensitivity(const Quantizers& quantizers, Comparator& comparator,
                         const Verdict& verdict)
    : quantizers_(quantizers),
      comparator_(comparator),
      all_samples_(verdict.samples()),
      worst_sample_(verdict.score().sample),
      samples_(choose_samples(all_samples_, worst_sample_)) {
  const std::vector<Quantizer>& all = quantizers.all();
  for (size_t i = 0; i < all.size(); ++i) {
    comparator.workspace().report("Rounding one thing at a time", i, all.size());
    effects_.push_back({i, all[i], score(quantizers.with_only({i}))});
  }
  std::stable_sort(effects_.begin(), effects_.end(),
                   [](const Effect& a, const Effect& b) { return a.score.db < b.score.db; });
}

Score Sensitivity::score(Graph variant) const {
  return comparator_.try_variant(std::move(variant), samples_);
}

double Sensitivity::db_without(const Sites& spared) const {
  Sites active;
  for (size_t i = 0; i < effects_.size(); ++i) {
    if (!spared.contains(i)) {
      active.insert(i);
    }
  }
  return score(quantizers_.with_only(active)).db;
}

std::optional<Sites> Sensitivity::culprits(double goal_db) const {
  std::vector<size_t> ranked(effects_.size());
  std::transform(effects_.begin(), effects_.end(), ranked.begin(),
                 [](const Effect& effect) { return effect.position; });
  return minimize_ranked(
      ranked, [&](const Sites& spared, double /*needed_db*/) { return db_without(spared); },
      goal_db);
}

Suspect Sensitivity::suspect(const Effect& effect) const {
  Workspace& workspace = comparator_.workspace();
  if (!ranges_) {
    ranges_ = measure_ranges(quantizers_.with_only({}), workspace, all_samples_, worst_sample_);
  }
  Suspect suspect = quantizers_.describe(effect.position, *ranges_, workspace);
  suspect.quantizer = effect.quantizer;
  suspect.db = effect.score.db;
  suspect.experiment = [this, position = effect.position](const QuantizerEdit& edit) {
    return score(quantizers_.with_edited(position, edit)).db;
  };
  return suspect;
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
