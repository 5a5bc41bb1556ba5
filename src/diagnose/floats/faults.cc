#include "diagnose/floats/faults.h"

#include "diagnose/causes/cause_rule.h"
#include "diagnose/floats/damage.h"

namespace plumb {
namespace {

/// A region is not reported by itself if narrowing it leaves the outputs within `kMildDb` of the
/// goal, or costs at most `kOrdinaryLostBits` of the format's precision.
constexpr double kMildDb = 3;
constexpr int kOrdinaryLostBits = 3;
constexpr double kDbPerBit = 6.02;

/// Up to this many imprecise layers are a local fault, however small the model.
constexpr size_t kLargestLocalFault = 20;

/// One region may hold independent causes of different kinds, such as a mask and an overflow.
std::vector<Blame> find_blames(const RegionProbe& probe) {
  std::vector<Blame> blames;
  for (const CauseRule* rule : cause_rules()) {
    if (rule->confirm_in_floats != nullptr) {
      rule->confirm_in_floats(probe, blames);
    }
  }
  // List constants first: no other fault can have caused theirs, and repairing one may cure the
  // rest.
  std::stable_partition(blames.begin(), blames.end(), [&](const Blame& found) {
    return found.stated || probe.model().value_at(found.site).constant;
  });
  return blames;
}

/// One constant or input that breaks several regions is one fault.
bool share_a_cause(const MixedModel& model, const Fault& a, const Fault& b) {
  if (a.blames.size() != 1 || b.blames.size() != 1) {
    return false;
  }
  const Blame& first = a.blames.front();
  const Blame& second = b.blames.front();
  return first.cause == second.cause &&
         identity_of(model.value_at(first.site)) == identity_of(model.value_at(second.site));
}

void merge_into(const MixedModel& model, std::vector<Fault>& faults, Fault fault) {
  const auto twin = std::find_if(faults.begin(), faults.end(), [&](const Fault& known) {
    return share_a_cause(model, known, fault);
  });
  if (twin == faults.end()) {
    faults.push_back(std::move(fault));
    return;
  }
  twin->layers = united(twin->layers, fault.layers);
  twin->blames.front().likewise.insert(fault.blames.front().site.layer);
}

bool is_imprecise(const Fault& fault) {
  return fault.blames.front().cause == Cause::PrecisionLoss &&
         fault.blames.front().evidence != Evidence::Accumulator;
}

/// Merges faults of precision loss into one if each is mild, or if together they cover much of the
/// model. The merged fault is named after the first, which is the worst.
void merge_spread(const MixedModel& model, Comparator& comparator, const WideSet& wide,
                  double goal_db, std::vector<Fault>& faults) {
  size_t imprecise_layers = 0;
  for (const Fault& fault : faults) {
    imprecise_layers += is_imprecise(fault) ? fault.layers.size() : 0;
  }
  const bool is_everywhere =
      imprecise_layers > std::max(kLargestLocalFault, model.narrow_layers().size() / 3);
  const double ordinary_db =
      kDbPerBit * (format_of(model.format()).precision_bits - kOrdinaryLostBits);
  const double mild_db = std::min(goal_db - kMildDb, ordinary_db);
  const auto spread = std::stable_partition(faults.begin(), faults.end(), [&](const Fault& fault) {
    return !is_imprecise(fault) || (!is_everywhere && fault.alone.db < mild_db);
  });
  if (faults.end() - spread < (is_everywhere ? 1 : 2)) {
    return;
  }
  for (auto other = spread + 1; other != faults.end(); ++other) {
    spread->layers = united(spread->layers, other->layers);
  }
  spread->blames.front().evidence = Evidence::Spread;
  spread->alone = comparator.try_variant(model.lowered(without(wide.layers, spread->layers)),
                                         wide.failing_samples);
  faults.erase(spread + 1, faults.end());
}

/// The connected parts of `wide`. Layers joined through a float32-only operator count as connected.
std::vector<LayerSet> regions_of(const MixedModel& model, const LayerSet& wide) {
  LayerSet bridges;
  for (size_t id = 0; id < model.layers().size(); ++id) {
    if (model.layer(id).node->op->traits().float32_only && !wide.contains(id)) {
      bridges.insert(id);
    }
  }
  std::vector<LayerSet> regions = model.regions_of(united(wide, bridges));
  for (LayerSet& region : regions) {
    region = without(region, bridges);
  }
  std::erase(regions, LayerSet());
  return regions;
}

}  // namespace

const RangeStatistics& SampleRanges::of(size_t sample) {
  const auto [entry, is_new] = statistics_.try_emplace(sample);
  if (is_new) {
    entry->second.run(workspace_, model_.widened(), {sample});
  }
  return entry->second;
}

std::vector<Fault> find_faults(const MixedModel& model, Comparator& comparator, const WideSet& wide,
                               double goal_db, SampleRanges& ranges) {
  const std::vector<LayerSet> regions = regions_of(model, wide.layers);
  std::vector<Fault> separate;
  for (const LayerSet& region : regions) {
    comparator.workspace().report("Confirming causes", separate.size(), regions.size());
    Fault& fault = separate.emplace_back(Fault{.layers = region});
    fault.alone =
        comparator.try_variant(model.lowered(without(wide.layers, region)), wide.failing_samples);
    fault.blames =
        find_blames({model, comparator, wide, fault, goal_db, ranges.of(fault.alone.sample)});
  }
  const auto is_worse = [](const Fault& a, const Fault& b) { return a.alone.db < b.alone.db; };
  std::stable_sort(separate.begin(), separate.end(), is_worse);
  std::vector<Fault> faults;
  for (Fault& fault : separate) {
    merge_into(model, faults, std::move(fault));
  }
  merge_spread(model, comparator, wide, goal_db, faults);
  std::stable_sort(faults.begin(), faults.end(), is_worse);
  return faults;
}

}  // namespace plumb
