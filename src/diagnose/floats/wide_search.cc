#include "diagnose/floats/wide_search.h"

#include "compare/range_statistics.h"

namespace plumb {
namespace {

/// While groups are coarse, half of the error allowed is held back. Otherwise the first groups to
/// go could use it all up, and every layer left would seem necessary.
constexpr double kCoarseSlackDb = 3;

/// Trials are limited by the work they take, counted in tensor elements, within these bounds.
constexpr double kElementBudget = 2e10;
constexpr double kElementsPerPlannedLayer = 5e4;
constexpr double kFewestTrials = 300;
constexpr double kMostTrials = 3000;

struct Group {
  LayerSet layers;
  bool is_needed = false;  // one layer, without which the goal was missed
};

std::vector<Group> halved(const std::vector<Group>& groups) {
  std::vector<Group> halves;
  for (const Group& group : groups) {
    const auto middle = std::next(group.layers.begin(), std::ssize(group.layers) / 2);
    if (group.layers.size() == 1) {
      halves.push_back(group);
    } else {
      halves.push_back({{group.layers.begin(), middle}});
      halves.push_back({{middle, group.layers.end()}});
    }
  }
  return halves;
}

/// Whether a tensor lives, wholly or in a way that stands out, below the format's normal numbers.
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

  /// Searches on the failing samples alone, and makes a witness of any sample that the result
  /// fails.
  std::optional<WideSet> run() && {
    for (size_t failing = goal_.failing_sample;;) {
      add_failing_sample(failing);
      if (!start_from_suspects()) {
        return std::nullopt;
      }
      const bool is_minimal = shrink();
      const Score score = comparator_.examine(model_.lowered(wide_), goal_.samples).score();
      if (score.db >= goal_.db) {
        return WideSet{wide_, failing_samples_, score.db, score.sample, is_minimal};
      }
      failing = score.sample;
    }
  }

 private:
  void add_failing_sample(size_t sample) {
    failing_samples_.insert(failing_samples_.begin(), sample);
    ranges_.run(comparator_.workspace(), model_.widened(), {sample});
    double elements = 0;
    for (size_t id = 0; id < model_.layers().size(); ++id) {
      elements += kElementsPerPlannedLayer;
      for (const Site& site : model_.sites_of(id)) {
        elements += static_cast<double>(element_count(ranges_[model_.value_at(site)].shape));
      }
    }
    last_trial_ = trials_ + static_cast<size_t>(
                                std::clamp(kElementBudget / elements, kFewestTrials, kMostTrials));
  }

  double try_out(const LayerSet& wide, double enough_db) {
    comparator_.workspace().report("Trying layers in float32", trials_++, 0);
    const Score score = comparator_.try_out(model_.lowered(wide), failing_samples_, enough_db);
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
    return found;
  }

  /// A value that is back in range may still be too coarse for the next layer or two.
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
    const LayerSet large_or_small = united(large, candidates_with_site(seems_too_small));
    const LayerSet earlier = wide_;
    std::vector<LayerSet> stages = {large, with_followers(large), with_followers(large_or_small)};
    if (!goal_.only_suspects) {
      stages.push_back(goal_.candidates);
    }
    for (const LayerSet& suspects : stages) {
      const LayerSet wider = united(earlier, suspects);
      if (wider == wide_) {
        continue;
      }
      wide_ = wider;
      db_ = try_out(wide_, goal_.db);
      if (db_ >= goal_.db) {
        return true;
      }
    }
    return false;
  }

  /// Drops ever smaller groups of layers. False if it ran out of trials.
  bool shrink() {
    std::vector<Group> groups;
    for (LayerSet& region : model_.regions_of(without(wide_, goal_.kept))) {
      groups.push_back({std::move(region)});
    }
    while (trials_ < last_trial_) {
      const bool is_finest = std::all_of(groups.begin(), groups.end(), [](const Group& group) {
        return group.layers.size() == 1;
      });
      const double slack = is_finest ? 0 : std::min(kCoarseSlackDb, (db_ - goal_.db) / 2);
      drop_groups(groups, goal_.db + slack);
      if (is_finest) {
        return trials_ < last_trial_;
      }
      groups = halved(groups);
    }
    return false;
  }

  /// The groups that can each be dropped alone, least missed first.
  std::vector<std::pair<double, const Group*>> find_spare(std::vector<Group>& groups,
                                                          double needed_db) {
    std::vector<std::pair<double, const Group*>> spare;
    for (Group& group : groups) {
      const bool is_all = group.layers.size() + goal_.kept.size() == wide_.size();
      if (group.is_needed || is_all || trials_ >= last_trial_) {
        continue;
      }
      const double db = try_out(without(wide_, group.layers), goal_.db);
      group.is_needed = group.layers.size() == 1 && db < goal_.db;
      if (db >= needed_db) {
        spare.emplace_back(db, &group);
      }
    }
    std::stable_sort(spare.begin(), spare.end(),
                     [](const auto& a, const auto& b) { return a.first > b.first; });
    return spare;
  }

  void drop_groups(std::vector<Group>& groups, double needed_db) {
    const auto spare = find_spare(groups, needed_db);
    LayerSet all_spare;
    for (const auto& entry : spare) {
      all_spare.insert(entry.second->layers.begin(), entry.second->layers.end());
    }
    if (!spare.empty() && (spare.size() == 1 || !drop(all_spare, needed_db))) {
      db_ = spare.front().first;
      wide_ = without(wide_, spare.front().second->layers);
      for (size_t i = 1; i < spare.size() && trials_ < last_trial_; ++i) {
        drop(spare[i].second->layers, needed_db);
      }
    }
    std::erase_if(groups,
                  [&](const Group& group) { return !wide_.contains(*group.layers.begin()); });
  }

  bool drop(const LayerSet& layers, double needed_db) {
    LayerSet rest = without(wide_, layers);
    const double db = try_out(rest, needed_db);
    if (db >= needed_db) {
      wide_ = std::move(rest);
      db_ = db;
    }
    return db >= needed_db;
  }

  const MixedModel& model_;
  Comparator& comparator_;
  const SearchGoal& goal_;
  SampleIds failing_samples_;
  RangeStatistics ranges_;
  LayerSet wide_;
  double db_ = kBrokenDb;  // of `wide_`, on the failing samples
  size_t trials_ = 0;
  size_t last_trial_ = 0;
};

}  // namespace

std::optional<WideSet> find_wide_set(const MixedModel& model, Comparator& comparator,
                                     const SearchGoal& goal) {
  return WideSearch(model, comparator, goal).run();
}

}  // namespace plumb
