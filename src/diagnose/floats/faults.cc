#include "diagnose/floats/faults.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "diagnose/causes/cause_rule.h"
#include "diagnose/floats/alike_regions.h"
#include "diagnose/floats/damage.h"
#include "diagnose/floats/explain.h"
#include "diagnose/floats/ordinary_rounding.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Confirming stops at this share of a time limit, to leave time for verifying a repair.
constexpr double kTimeForConfirming = 0.85;

/// Each region takes some trials of the whole model, so further ones are left unexplained.
constexpr size_t kMostRegionsTried = 128;

/// Of regions that are alike, the worst of so many stands for all.
constexpr size_t kCopiesScored = 3;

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
  twin->layers = united(std::move(twin->layers), fault.layers);
  if (fault.untried_copies > 0) {
    twin->untried_copies += fault.untried_copies;
    twin->blames.front().likewise.merge(fault.blames.front().likewise);
  }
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
  const double mild = mild_db(model.format(), goal_db);
  const auto spread = std::stable_partition(faults.begin(), faults.end(), [&](const Fault& fault) {
    return !is_imprecise(fault) || (!is_everywhere && fault.alone.db < mild);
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

/// Whether a fault in `region` could turn out to be one with `fault`, here or in `merge_repeats`.
bool may_merge(const MixedModel& model, const Fault& fault, const LayerSet& region) {
  const Site& blamed = fault.blames.front().site;
  const std::string& type = model.layer(blamed.layer).node->op->type();
  const LayerSet& readers = model.readers_of(model.value_at(blamed));
  return is_imprecise(fault) || std::any_of(region.begin(), region.end(), [&](size_t id) {
           return model.layer(id).node->op->type() == type || readers.contains(id) ||
                  id == model.writer_of(model.value_at(blamed));
         });
}

bool is_worse_fault(const Fault& a, const Fault& b) {
  return a.alone.db < b.alone.db;
}

LayerSet union_of(const std::vector<LayerSet>& groups) {
  LayerSet all;
  for (const LayerSet& group : groups) {
    all.insert(group.begin(), group.end());
  }
  return all;
}

class FaultFinder {
 public:
  FaultFinder(const MixedModel& model, Comparator& comparator, const WideSet& wide, double goal_db,
              SampleRanges& ranges, const FaultListener& listener)
      : model_(model),
        comparator_(comparator),
        wide_(wide),
        goal_db_(goal_db),
        ranges_(ranges),
        listener_(listener),
        unexplained_(without(wide.layers, union_of(wide.diffuse))) {}

  std::vector<Fault> run() && {
    if (wide_.length) {
      add_length(*wide_.length);
    }
    try {
      confirm_regions();
    } catch (const Stopped&) {
      // What is left stays unexplained.
    }
    const Budget overtime;
    merge_spread(model_, comparator_, wide_, goal_db_, pending_);
    std::stable_sort(pending_.begin(), pending_.end(), is_worse_fault);
    if (!wide_.diffuse.empty()) {
      add_diffuse();
    }
    if (!unexplained_.empty()) {
      add_unexplained();
    }
    settle();
    return std::move(settled_);
  }

 private:
  /// A region to be tried, and those that it stands for.
  struct Suspect {
    Fault fault;
    std::vector<LayerSet> copies;
  };

  Suspect worst_of(std::vector<LayerSet> regions) {
    std::vector<size_t> places(regions.size());
    std::iota(places.begin(), places.end(), 0);
    std::optional<Fault> worst;
    for (const size_t place : spread_over(places, kCopiesScored)) {
      Fault fault{regions[place],
                  comparator_.try_variant(model_.lowered(without(wide_.layers, regions[place])),
                                          wide_.failing_samples)};
      if (!worst || is_worse_fault(fault, *worst)) {
        worst = std::move(fault);
      }
    }
    std::erase(regions, worst->layers);
    return {std::move(*worst), std::move(regions)};
  }

  /// Worst first. Empty if the time runs out.
  std::vector<Suspect> rank_regions() {
    auto lists = alike_regions(regions_of(model_, unexplained_), wide_.kinds);
    if (lists.size() > kMostRegionsTried) {
      std::stable_sort(lists.begin(), lists.end(),
                       [](const auto& a, const auto& b) { return a.size() > b.size(); });
      lists.resize(kMostRegionsTried);
    }
    std::vector<Suspect> suspects;
    for (std::vector<LayerSet>& regions : lists) {
      if (Budget::is_spent(kTimeForConfirming)) {
        return {};
      }
      suspects.push_back(worst_of(std::move(regions)));
    }
    // A set whose search was cut short may hold regions that are not needed at all.
    if (Budget::cut_short()) {
      std::erase_if(suspects, [&](const Suspect& each) { return each.fault.alone.db >= goal_db_; });
    }
    std::stable_sort(suspects.begin(), suspects.end(), [](const Suspect& a, const Suspect& b) {
      return is_worse_fault(a.fault, b.fault);
    });
    return suspects;
  }

  /// Copies that need a remedy of their own are kept apart from the fault.
  void add_with_copies(const Suspect& suspect) {
    const Fault& original = suspect.fault;
    Fault fault = original;
    unexplained_ = without(std::move(unexplained_), original.layers);
    for (const LayerSet& region : suspect.copies) {
      std::optional<Fault> copy = fault_in_copy(model_, original, region);
      if (!copy) {
        continue;
      }
      unexplained_ = without(std::move(unexplained_), region);
      if (is_imprecise(original) || share_a_cause(model_, original, *copy)) {
        absorb_copy(*copy, fault);
      } else {
        copies_.emplace(*original.layers.begin(), std::move(*copy));
      }
    }
    merge_into(model_, pending_, std::move(fault));
  }

  void confirm_regions() {
    std::vector<Suspect> suspects = rank_regions();
    for (size_t i = 0; i < suspects.size() && !Budget::is_spent(kTimeForConfirming); ++i) {
      comparator_.workspace().report("Confirming causes", i, suspects.size());
      Fault& fault = suspects[i].fault;
      fault.blames = find_blames(
          {model_, comparator_, wide_, fault, goal_db_, ranges_.of(fault.alone.sample)});
      add_with_copies(suspects[i]);
      if (std::none_of(pending_.begin(), pending_.end(), [&](const Fault& known) {
            return may_merge(model_, known, unexplained_);
          })) {
        settle();
      }
    }
  }

  void settle() {
    std::vector<Fault> told = pending_;
    for (size_t i = 0; i < pending_.size(); ++i) {
      settled_.push_back(pending_[i]);
      for (const auto& [original, copy] : copies_) {
        if (pending_[i].layers.contains(original)) {
          absorb_copy(copy, told[i]);
          settled_.push_back(copy);
        }
      }
    }
    if (listener_ && !told.empty()) {
      listener_(told);
    }
    pending_.clear();
    copies_.clear();
  }

  void add(const LayerSet& layers, size_t blamed, size_t sample, Blame blame) {
    blame.evidence = Evidence::Account;
    blame.site = model_.sites_of(blamed).back();
    pending_.push_back({layers, {kBrokenDb, sample}, {std::move(blame)}});
  }

  void add_length(const LengthChange& length) {
    add(length.layers, length.layer, length.sample,
        {.account = length.account,
         .remedy = fmt::format("Keep {} and all that the length is computed from ({}) in float32, "
                               "as <<plumb fix>> does. With fewer, other data can tip it again.",
                               model_.layer(length.layer).node->name,
                               counted(std::ssize(length.layers), "node"))});
    unexplained_ = without(std::move(unexplained_), length.layers);
    settle();
  }

  /// The first layer with weights, which is the likeliest to mean something to the user.
  size_t landmark_of(const LayerSet& layers) const {
    const auto found = std::find_if(layers.begin(), layers.end(), [&](size_t id) {
      return model_.layer(id).node->op->traits().layer.has_value();
    });
    return found == layers.end() ? *layers.begin() : *found;
  }

  void add_diffuse() {
    const LayerSet& worst = wide_.diffuse.front();
    const size_t landmark = landmark_of(worst);
    add(union_of(wide_.diffuse), landmark, wide_.failing_samples.front(),
        {.account = fmt::format(
             "No one layer is at fault: the rounding errors of many add up, or later layers "
             "magnify "
             "them. Of {} groups that all matter, this node's ({}) counts the most. The "
             "rounding is diffuse, so their nodes were not tried one by one.",
             wide_.diffuse.size(),
             describe_layers(model_, worst, model_.layer(landmark).node->name))});
  }

  void add_unexplained() {
    add(unexplained_, landmark_of(unexplained_), wide_.failing_samples.front(),
        {.cause = Cause::Unexplained,
         .account = fmt::format("The search was cut short before it found a cause among {}, of "
                                "which this is one.",
                                counted(std::ssize(unexplained_), "node"))});
  }

  const MixedModel& model_;
  Comparator& comparator_;
  const WideSet& wide_;
  double goal_db_;
  SampleRanges& ranges_;
  const FaultListener& listener_;
  LayerSet unexplained_;
  std::vector<Fault> pending_;           // a later fault may yet be merged with one of them
  std::multimap<size_t, Fault> copies_;  // of those, by a layer of the region that was tried
  std::vector<Fault> settled_;
};

}  // namespace

const RangeStatistics& SampleRanges::of(size_t sample) {
  const auto [entry, is_new] = statistics_.try_emplace(sample);
  if (is_new) {
    entry->second.run(workspace_, model_.widened(), {sample});
  }
  return entry->second;
}

std::vector<Fault> find_faults(const MixedModel& model, Comparator& comparator, const WideSet& wide,
                               double goal_db, SampleRanges& ranges,
                               const FaultListener& listener) {
  return FaultFinder(model, comparator, wide, goal_db, ranges, listener).run();
}

}  // namespace plumb
