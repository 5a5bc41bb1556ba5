#include "diagnose/floats/wide_search.h"

#include <algorithm>
#include <utility>

#include "compare/range_statistics.h"
#include "diagnose/floats/intermediates.h"
#include "diagnose/floats/ordinary_rounding.h"
#include "diagnose/floats/shrink_copies.h"
#include "diagnose/search.h"

namespace plumb {
namespace {

/// Trials are limited by the work they take, counted in tensor elements, within these bounds.
constexpr double kElementBudget = 2e10;
constexpr double kElementsPerPlannedLayer = 5e4;
constexpr double kFewestTrials = 300;
constexpr double kMostTrials = 3000;

/// Rounding counts as diffuse once so many groups are needed that a trial of each takes this share
/// of that work, within these bounds.
constexpr double kDiffuseRoundShare = 0.05;
constexpr double kFewestDiffuseGroups = 4;
constexpr double kMostDiffuseGroups = 16;

/// Diffuse rounding leaves all samples about as near to the goal, so that each in turn would fail.
/// Every further search therefore aims this much higher.
constexpr double kDiffuseMarginDb = 1.5;

/// When a further sample fails, the layers that earlier samples needed are minimized again only if
/// there are at most this many. More are the copies of a repeated block, and stay wide, since each
/// would cost a trial only to show that it is still needed.
constexpr size_t kMostLayersTriedAgain = 64;

/// A length that no sample changes is guarded if at most this share of the elements lie before it.
constexpr double kMostGuardedShare = 0.5;

/// Whether a tensor may underflow: its RMS is subnormal, or it has values too small to represent.
bool seems_too_small(const Value& value, const Range& range, DType type) {
  const FloatFormat format = format_of(type);
  const bool is_tiny = range.peak() > 0 && range.root_mean_square() < format.smallest_normal;
  // Any large array of weights has a few that vanish.
  const bool is_weights = value.constant.rank() >= 2;
  return is_tiny || (!is_weights && range.smallest() < format.smallest);
}

class WideSearch {
 public:
  WideSearch(const MixedModel& model, Comparator& comparator, const SearchGoal& goal)
      : model_(model), comparator_(comparator), goal_(goal), wide_(goal.kept) {}

  std::optional<WideSet> run() && {
    try {
      return search();
    } catch (const Stopped&) {
      if (!so_far_) {
        throw;
      }
      so_far_->is_minimal = false;
      return std::move(so_far_);
    }
  }

 private:
  /// Searches on the failing samples only, then verifies on all. If another sample fails, adds it
  /// to the failing ones and searches again.
  std::optional<WideSet> search() {
    add_failing_sample(goal_.failing_sample);
    if (goal_.kept.empty() && keep_length() && holds_on_all()) {
      return so_far_;
    }
    while (start_from_suspects()) {
      shrink();
      if (!diffuse_.empty() && goal_.modest_db) {
        settle_for(*std::exchange(goal_.modest_db, std::nullopt));
      }
      if (holds_on_all()) {
        return so_far_;
      }
      margin_db_ += diffuse_.empty() ? 0 : kDiffuseMarginDb;
      if (has_suspects_ && wide_.size() > kMostLayersTriedAgain) {
        goal_.kept = wide_;
        are_kept_minimal_ = is_minimal_;
      }
    }
    return std::nullopt;
  }

  void record() {
    so_far_ = {wide_,   failing_samples_, db_,   failing_samples_.front(), is_minimal_, goal_.db,
               length_, diffuse_,         kinds_};
  }

  bool holds_on_all() {
    if (goal_.samples.size() > failing_samples_.size()) {
      const Score score = comparator_.compare(model_.lowered(wide_), goal_.samples).score();
      db_ = score.db;
      record();
      so_far_->worst_sample = score.sample;
      if (db_ < goal_.db) {
        add_failing_sample(new_sample_for(score.sample));
      }
    }
    return db_ >= goal_.db;
  }

  /// Lost answers can add up over samples that each pass. If the worst is searched on already,
  /// another joins it, so that every round makes progress and the search ends.
  size_t new_sample_for(size_t worst) const {
    const auto is_new = [&](size_t sample) {
      return std::count(failing_samples_.begin(), failing_samples_.end(), sample) == 0;
    };
    return is_new(worst) ? worst
                         : *std::find_if(goal_.samples.begin(), goal_.samples.end(), is_new);
  }

  double elements_of(const LayerSet& layers) const {
    double elements = 0;
    for (const size_t id : layers) {
      for (const Site& site : model_.sites_of(id)) {
        elements += static_cast<double>(element_count(ranges_[model_.value_at(site)].shape));
      }
    }
    return elements;
  }

  void add_failing_sample(size_t sample) {
    if (std::count(failing_samples_.begin(), failing_samples_.end(), sample) > 0) {
      return;
    }
    failing_samples_.insert(failing_samples_.begin(), sample);
    ranges_.run(comparator_.workspace(), model_.widened(), {sample});
    inside_ = measure_intermediates(model_, goal_.candidates, comparator_.workspace(), sample);
    affordable_trials_ =
        kElementBudget / (elements_of(model_.narrow_layers()) +
                          kElementsPerPlannedLayer * static_cast<double>(model_.layers().size()));
  }

  /// Any error at all can tip a value over a whole number, so a search would only find layers that
  /// happen not to on these samples. All those before the length are kept wide instead.
  bool keep_length() {
    SampleIds samples = goal_.samples;
    std::stable_partition(samples.begin(), samples.end(),
                          [&](size_t sample) { return sample == goal_.failing_sample; });
    std::optional<LengthChange> change =
        find_length_change(model_, comparator_.workspace(), samples);
    if (!change || !without(change->layers, goal_.candidates).empty() || !matters(*change)) {
      return false;
    }
    add_failing_sample(change->sample);
    wide_ = goal_.kept = change->layers;
    length_ = std::move(change);
    db_ = try_out(wide_, kBrokenDb);
    record();
    return true;
  }

  bool matters(const LengthChange& change) {
    if (change.changed == 0) {
      return goal_.guards_lengths &&
             elements_of(change.layers) <= kMostGuardedShare * elements_of(model_.narrow_layers());
    }
    const Graph alone = model_.lowered(without(model_.narrow_layers(), change.layers));
    return comparator_.try_variant(alone, {change.sample}).db < goal_.db;
  }

  double try_out(const LayerSet& wide, double enough_db) {
    comparator_.workspace().report("Trying layers in float32", trials_++, 0);
    const Score score = comparator_.try_variant(model_.lowered(wide), failing_samples_, enough_db);
    // The sample that was worst is the likeliest to end the next trial early.
    const auto worst = std::find(failing_samples_.begin(), failing_samples_.end(), score.sample);
    if (worst != failing_samples_.end()) {
      std::rotate(failing_samples_.begin(), worst, worst + 1);
    }
    return score.db;
  }

  template <typename Test>
  LayerSet candidates_with_site(const Test& test) const {
    LayerSet found;
    for (const size_t id : goal_.candidates) {
      for (const Site& site : model_.sites_of(id)) {
        const Value& value = model_.value_at(site);
        if (test(value, ranges_[value].range, model_.layer(id).type)) {
          found.insert(id);
        }
      }
    }
    for (const auto& [id, intermediates] : inside_) {
      for (const auto& entry : intermediates) {
        if (test(Value(), entry.second.range, DType::Float16)) {
          found.insert(id);
        }
      }
    }
    return found;
  }

  /// Adds two levels of consumers, since a value that is back in range may still need more
  /// precision.
  LayerSet with_followers(LayerSet layers) const {
    for (int step = 0; step < 2; ++step) {
      for (const size_t id : LayerSet(layers)) {
        for (const size_t follower : model_.followers_of(id)) {
          if (goal_.candidates.contains(follower)) {
            layers.insert(follower);
          }
        }
      }
    }
    return layers;
  }

  /// Widens ever more layers, the likeliest first, until the failing samples pass.
  bool start_from_suspects() {
    const LayerSet large = candidates_with_site([](const Value& /*value*/, const Range& range,
                                                   DType type) { return range.overflows(type); });
    const LayerSet small = candidates_with_site(seems_too_small);
    if (goal_.candidates.size() > kMostCopiesTriedSingly) {
      kinds_ = LayerKinds(model_, large, small);
    }
    const LayerSet earlier = wide_;
    std::vector<LayerSet> stages = {large, with_followers(large),
                                    with_followers(united(large, small))};
    const size_t suspected = stages.size();
    if (!goal_.only_suspects) {
      stages.push_back(goal_.candidates);
    }
    for (size_t stage = 0; stage < stages.size(); ++stage) {
      const LayerSet wider = united(earlier, stages[stage]);
      if (wider == wide_) {
        continue;
      }
      wide_ = wider;
      db_ = try_out(wide_, goal_.db);
      if (db_ >= goal_.db) {
        has_suspects_ = stage < suspected && diffuse_.empty();
        return true;
      }
    }
    return false;
  }

  /// Many faults of range, each of them mild, are still told apart, since each has its own remedy.
  Diffusion diffusion(RoundingSurvey& survey) const {
    if (has_suspects_) {
      return {};
    }
    return {[&survey, mild = mild_db(model_.format(), goal_.db)](const LayerSet& group, double db) {
              return db >= mild || survey.is_ordinary(group);
            },
            static_cast<size_t>(std::clamp(kDiffuseRoundShare * affordable_trials_,
                                           kFewestDiffuseGroups, kMostDiffuseGroups))};
  }

  Minimization minimization(const LayerSet& kept, double goal_db) {
    return {[this, &kept](const LayerSet& layers, double needed_db) {
              return try_out(united(layers, kept), needed_db);
            },
            goal_db, DropOrder::LeastMissed,
            static_cast<size_t>(std::clamp(affordable_trials_, kFewestTrials, kMostTrials))};
  }

  /// The fewest of the wide layers, besides those that are kept in any case.
  Minimum find_least() {
    const double goal_db = std::min(db_, goal_.db + margin_db_);
    const LayerSet open = without(wide_, goal_.kept);
    if (const std::optional<ShrunkCopies> copies =
            has_suspects_ ? shrink_copies(kinds_, open, db_, minimization(goal_.kept, goal_db))
                          : std::nullopt) {
      return find_least_beside(*copies, goal_db);
    }
    RoundingSurvey survey(model_, comparator_, goal_.kept, failing_samples_.front());
    Minimization search = minimization(goal_.kept, goal_db);
    search.diffusion = diffusion(survey);
    return minimize(model_.regions_of(open), db_, search);
  }

  Minimum find_least_beside(const ShrunkCopies& copies, double goal_db) {
    const LayerSet kept = united(goal_.kept, copies.repeated);
    Minimization search = minimization(kept, goal_db);
    search.may_drop_all = !copies.repeated.empty();
    Minimum least = minimize(bundled(model_.regions_of(copies.others)), copies.db, search);
    least.sites = united(std::move(least.sites), copies.repeated);
    least.is_minimal = least.is_minimal && copies.repeated.empty();
    return least;
  }

  void shrink() {
    Minimum least = find_least();
    wide_ = united(least.sites, goal_.kept);
    if (wide_ == goal_.candidates && !least.is_minimal && Budget::cut_short()) {
      throw Stopped();  // That float32 works is no finding, and no repair.
    }
    db_ = least.db;
    is_minimal_ = are_kept_minimal_ && least.is_minimal;
    diffuse_ = std::move(least.diffuse);
    record();
  }

  /// Lowers the goal, and narrows the diffuse layers again: all of them, or as many as it allows.
  void settle_for(double db) {
    goal_.db = db;
    LayerSet local = wide_;
    for (const LayerSet& group : diffuse_) {
      local = without(std::move(local), group);
    }
    for (const LayerSet* fewer : {&goal_.kept, &local}) {
      if (const double fewer_db = try_out(*fewer, db); fewer_db >= db) {
        wide_ = *fewer;
        db_ = fewer_db;
        break;
      }
    }
    shrink();
  }

  const MixedModel& model_;
  Comparator& comparator_;
  SearchGoal goal_;
  SampleIds failing_samples_;  // the worst first
  RangeStatistics ranges_;
  LayerKinds kinds_;
  Intermediates inside_;  // on the latest failing sample
  double affordable_trials_ = 0;
  size_t trials_ = 0;
  double margin_db_ = 0;
  bool has_suspects_ = false;  // layers near values that are out of range were enough

  LayerSet wide_;
  double db_ = kBrokenDb;  // of `wide_`, on the samples on which it was last tried
  bool is_minimal_ = true;
  bool are_kept_minimal_ = true;
  std::optional<LengthChange> length_;
  std::vector<LayerSet> diffuse_;
  std::optional<WideSet> so_far_;
};

}  // namespace

std::optional<WideSet> find_wide_set(const MixedModel& model, Comparator& comparator,
                                     const SearchGoal& goal) {
  return WideSearch(model, comparator, goal).run();
}

}  // namespace plumb
