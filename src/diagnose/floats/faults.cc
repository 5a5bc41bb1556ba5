#include "diagnose/floats/faults.h"

#include "diagnose/floats/damage.h"

namespace plumb {
namespace {

/// Damage explains a fault if it brings back this share of the fault's error.
constexpr double kExplainingShare = 0.25;

/// A region is not a fault by itself if, when narrow, it leaves the outputs this near the goal, or
/// with all but a few of the format's bits.
constexpr double kMildDb = 3;
constexpr int kOrdinaryLostBits = 3;
constexpr double kDbPerBit = 6.02;

/// Up to this many imprecise layers are a local fault, however small the model.
constexpr size_t kLargestLocalFault = 20;

/// Questions one fault, on the sample that shows it best.
class CauseFinder {
 public:
  CauseFinder(const MixedModel& model, Comparator& comparator, const WideSet& wide,
              const Fault& fault, double goal_db, const RangeStatistics& ranges)
      : model_(model),
        comparator_(comparator),
        wide_(wide.layers),
        fault_(fault),
        ranges_(ranges),
        goal_noise_(noise_of(goal_db)),
        repaired_noise_(noise_of(wide.db)) {}

  /// One region may hold independent causes of different kinds, such as a mask and an overflow.
  std::vector<Blame> run() && {
    const auto too_large = [&](const Site& site) { return overflows(site); };
    blame(Cause::ConstantRange, Damage::Overflow,
          [&](const Site& site) { return overflows(site) && is_given(site, Damage::Overflow); });
    blame(Cause::Overflow, Damage::Overflow, [&](const Site& site) {
      return starts_overflow(site) && !is_given(site, Damage::Overflow);
    });
    if (blames_.empty()) {
      blame(Cause::Overflow, Damage::Overflow, too_large);
    }
    // The reciprocal of a huge value is tiny, but that is no second cause.
    const LayerSet consequences = descendants_of_blamed();
    blame(Cause::Underflow, Damage::Underflow, [&](const Site& site) {
      return underflows(site) &&
             (is_given(site, Damage::Underflow) || !consequences.contains(site.layer));
    });
    forget_overflows_of_epsilon();
    if (blames_.empty()) {
      blame(Cause::PrecisionLoss, Damage::Rounding, [](const Site& /*site*/) { return true; });
    }
    if (blames_.empty()) {
      blames_.push_back(blame_without_damage());
    }
    // A constant is nobody's consequence, and mending it may mend the rest.
    std::stable_partition(blames_.begin(), blames_.end(), [&](const Blame& found) {
      return found.stated || model_.value_at(found.site).constant;
    });
    return std::move(blames_);
  }

 private:
  const Range& range_at(const Site& site) const { return ranges_[model_.value_at(site)].range; }

  /// The attribute that is the largest or the least of a layer's results.
  std::optional<StatedNumber> stated_at(const Site& site, Damage damage) const {
    if (!site.is_output || damage == Damage::Rounding) {
      return std::nullopt;
    }
    const Range& range = range_at(site);
    return find_stated_number(*model_.layer(site.layer).node,
                              damage == Damage::Overflow ? range.peak() : range.smallest());
  }

  /// Whether the values that would suffer are written in the model, and not computed.
  bool is_given(const Site& site, Damage damage) const {
    return model_.value_at(site).constant || stated_at(site, damage);
  }

  bool overflows(const Site& site) const {
    return range_at(site).overflows(model_.layer(site.layer).type);
  }

  bool underflows(const Site& site) const {
    return range_at(site).smallest() < format_of(model_.layer(site.layer).type).smallest_normal;
  }

  /// Whether a tensor is too large, and not merely because its layer read one that was.
  bool starts_overflow(const Site& site) const {
    const std::vector<Site> sites = model_.sites_of(site.layer);
    return overflows(site) &&
           (!site.is_output || std::none_of(sites.begin(), sites.end(), [&](const Site& other) {
             return !other.is_output && overflows(other);
           }));
  }

  /// The reciprocal of a tiny epsilon is huge, but that is no second cause.
  void forget_overflows_of_epsilon() {
    if (blames_.empty() || blames_.back().cause != Cause::Underflow ||
        !is_given(blames_.back().site, Damage::Underflow)) {
      return;
    }
    const LayerSet consequences = model_.descendants_of(blames_.back().site.layer, fault_.layers);
    std::erase_if(blames_, [&](const Blame& found) {
      return found.cause == Cause::Overflow && consequences.contains(found.site.layer);
    });
  }

  LayerSet descendants_of_blamed() const {
    LayerSet found;
    for (const Blame& known : blames_) {
      found = united(found, model_.descendants_of(known.site.layer, fault_.layers));
    }
    return found;
  }

  /// The sites at which the region's tensors are first held: where written, or where they enter.
  template <typename Filter>
  std::vector<Site> sites_where(const Filter& filter) const {
    std::vector<Site> sites;
    for (const size_t id : fault_.layers) {
      for (const Site& site : model_.sites_of(id)) {
        const bool enters = !fault_.layers.contains(model_.writer_of(model_.value_at(site)));
        if ((site.is_output || enters) && filter(site)) {
          sites.push_back(site);
        }
      }
    }
    return sites;
  }

  bool explains(double damaged_db, Damage damage) const {
    double to_explain = noise_of(fault_.alone.db) - repaired_noise_;
    // Leaving the range is a cause if it fails the outputs by itself, whatever else does worse.
    if (damage != Damage::Rounding || fault_.alone.db == kBrokenDb) {
      to_explain = std::min(to_explain, goal_noise_ / kExplainingShare);
    }
    return noise_of(damaged_db) - repaired_noise_ >= kExplainingShare * to_explain;
  }

  /// Where a model magnifies every error, the loss of a tensor's few smallest values breaks it too.
  /// That says nothing about range, if the rounding of its other values is as bad.
  bool is_as_hurt_by_rounding(const Site& site, double underflow_db) const {
    if (underflow_db == kBrokenDb) {
      return false;
    }
    Graph rounded = with_damage(model_, wide_, Damage::Rounding, {&site, 1});
    const double db = comparator_.try_out(std::move(rounded), {fault_.alone.sample}).db;
    return noise_of(db) >= kExplainingShare * noise_of(underflow_db);
  }

  /// Blames the earliest of the chosen sites with which the damage comes to explain the fault.
  template <typename Filter>
  void blame(Cause cause, Damage damage, const Filter& filter) {
    const std::vector<Site> sites = sites_where(filter);
    const auto damaged_db = [&](size_t count) {
      Graph damaged = with_damage(model_, wide_, damage, std::span(sites).first(count));
      return comparator_.try_out(std::move(damaged), {fault_.alone.sample}).db;
    };
    double db = sites.empty() ? kExactDb : damaged_db(sites.size());
    if (sites.empty() || !explains(db, damage)) {
      return;
    }
    size_t enough = sites.size();
    for (size_t too_few = 0; enough - too_few > 1;) {
      const size_t middle = (too_few + enough) / 2;
      if (const double middle_db = damaged_db(middle); explains(middle_db, damage)) {
        enough = middle;
        db = middle_db;
      } else {
        too_few = middle;
      }
    }
    if (damage == Damage::Underflow && is_as_hurt_by_rounding(sites[enough - 1], db)) {
      return;
    }
    Blame& found = blames_.emplace_back(Blame{cause, Evidence::Damage, sites[enough - 1], db});
    found.stated = stated_at(found.site, damage);
    for (size_t i = enough; i < sites.size() && damage == Damage::Overflow; ++i) {
      if (sites[i].layer != found.site.layer && starts_overflow(sites[i])) {
        found.likewise.insert(sites[i].layer);
      }
    }
  }

  Blame blame_without_damage() const {
    for (const size_t id : fault_.layers) {
      const bool sums = model_.layer(id).node->op->traits().role == Role::Computes;
      if (sums && is_narrow_float(model_.plan().accumulator)) {
        const Cause cause = fault_.alone.db == kBrokenDb ? Cause::Overflow : Cause::PrecisionLoss;
        return {cause, Evidence::Accumulator, model_.sites_of(id).back()};
      }
    }
    return {Cause::PrecisionLoss, Evidence::Region, model_.sites_of(*fault_.layers.begin()).back()};
  }

  const MixedModel& model_;
  Comparator& comparator_;
  const LayerSet& wide_;
  const Fault& fault_;
  const RangeStatistics& ranges_;
  double goal_noise_;
  double repaired_noise_;
  std::vector<Blame> blames_;
};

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

/// Regions that each cost only a little precision are one fault, and so are any that cover much of
/// the model. It is named after the first, which is the worst.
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
  spread->alone =
      comparator.try_out(model.lowered(without(wide.layers, spread->layers)), wide.failing_samples);
  faults.erase(spread + 1, faults.end());
}

/// The connected parts of `wide`. An operator that has no narrow form does not part them.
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
        comparator.try_out(model.lowered(without(wide.layers, region)), wide.failing_samples);
    fault.blames =
        CauseFinder(model, comparator, wide, fault, goal_db, ranges.of(fault.alone.sample)).run();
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
