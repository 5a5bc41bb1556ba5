#include "diagnose/search.h"

#include <algorithm>
#include <set>

#include "support/budget.h"

namespace plumb {
namespace {

/// While groups are coarse, half of the error allowed is held back. Otherwise the first groups to
/// go could use it all up, and every site left would seem necessary.
constexpr double kCoarseSlackDb = 3;

/// Up to this many sites are tried one by one, however little each matters.
constexpr size_t kFewSites = 32;

class Minimizer {
 public:
  Minimizer(std::vector<Sites> groups, double db, const Minimization& search)
      : search_(search), groups_(std::move(groups)), db_(db) {
    for (const Sites& group : groups_) {
      sites_.insert(group.begin(), group.end());
    }
  }

  Minimum run() && {
    while (true) {
      const bool is_finest = std::all_of(groups_.begin(), groups_.end(),
                                         [](const Sites& group) { return group.size() == 1; });
      const double slack_db = is_finest ? 0 : std::min(kCoarseSlackDb, (db_ - search_.goal_db) / 2);
      if (search_.order == DropOrder::LastFirst) {
        drop_last_first(search_.goal_db + slack_db);
      } else {
        drop_least_missed(search_.goal_db + slack_db);
      }
      if (is_finest || has_run_out_) {
        return {std::move(sites_), !has_run_out_, db_, diffuse_worst_first()};
      }
      set_aside_diffuse();
      halve_remaining();
    }
  }

 private:
  using Scored = std::pair<double, Sites>;  // a group, with the score without it

  Sites all_but(const Sites& dropped) const {
    Sites rest;
    std::set_difference(sites_.begin(), sites_.end(), dropped.begin(), dropped.end(),
                        std::inserter(rest, rest.end()));
    return rest;
  }

  /// Nothing, if that would leave no site, or no trial is left.
  std::optional<double> score_without(const Sites& dropped, double needed_db) {
    if (dropped.size() == sites_.size() && !search_.may_drop_all) {
      return std::nullopt;
    }
    has_run_out_ =
        has_run_out_ || trials_++ >= search_.most_trials || Budget::is_spent(kTimeForMinimizing);
    try {
      return has_run_out_ ? std::nullopt
                          : std::optional(search_.oracle(all_but(dropped), needed_db));
    } catch (const Stopped&) {
      has_run_out_ = true;
      return std::nullopt;
    }
  }

  bool try_dropping(const Sites& dropped, double needed_db) {
    const std::optional<double> db = score_without(dropped, needed_db);
    if (!db || *db < needed_db) {
      return false;
    }
    sites_ = all_but(dropped);
    db_ = *db;
    return true;
  }

  void drop_last_first(double needed_db) {
    for (auto group = groups_.rbegin(); group != groups_.rend(); ++group) {
      try_dropping(*group, needed_db);
    }
  }

  /// The groups that can each be dropped alone, with the resulting score, highest first.
  std::vector<std::pair<double, const Sites*>> find_spare(double needed_db) {
    std::vector<std::pair<double, const Sites*>> spare;
    scored_.clear();
    for (const Sites& group : groups_) {
      const std::optional<double> db =
          needed_.contains(*group.begin()) ? std::nullopt : score_without(group, search_.goal_db);
      if (db && group.size() > 1) {
        scored_.emplace_back(*db, group);
      }
      if (db && *db >= needed_db) {
        spare.emplace_back(*db, &group);
      } else if (db && *db < search_.goal_db && group.size() == 1) {
        needed_.insert(*group.begin());
      }
    }
    std::stable_sort(spare.begin(), spare.end(),
                     [](const auto& a, const auto& b) { return a.first > b.first; });
    return spare;
  }

  void drop_least_missed(double needed_db) {
    const auto spare = find_spare(needed_db);
    Sites all_spare;
    for (const auto& entry : spare) {
      all_spare.insert(entry.second->begin(), entry.second->end());
    }
    if (spare.empty() || (spare.size() > 1 && try_dropping(all_spare, needed_db))) {
      return;
    }
    db_ = spare.front().first;
    sites_ = all_but(*spare.front().second);
    for (const auto& entry : std::span(spare).subspan(1)) {
      try_dropping(*entry.second, needed_db);
    }
  }

  bool are_many(const std::vector<Scored>& groups) const {
    size_t sites = 0;
    for (const Scored& entry : groups) {
      sites += entry.second.size();
    }
    return groups.size() >= search_.diffusion.fewest_groups && sites > kFewSites;
  }

  void set_aside_diffuse() {
    std::erase_if(scored_,
                  [&](const Scored& entry) { return !sites_.contains(*entry.second.begin()); });
    if (!are_many(scored_)) {
      return;
    }
    std::erase_if(scored_, [&](const Scored& entry) {
      return !search_.diffusion.is_ordinary(entry.second, entry.first);
    });
    if (!are_many(scored_)) {
      return;
    }
    for (const Scored& entry : scored_) {
      std::erase(groups_, entry.second);
      diffuse_.push_back(entry);
    }
  }

  std::vector<Sites> diffuse_worst_first() {
    std::sort(diffuse_.begin(), diffuse_.end());
    std::vector<Sites> groups;
    for (Scored& entry : diffuse_) {
      groups.push_back(std::move(entry.second));
    }
    return groups;
  }

  void halve_remaining() {
    std::vector<Sites> halves;
    for (const Sites& group : groups_) {
      const auto middle = std::next(group.begin(), std::ssize(group) / 2);
      if (sites_.contains(*group.begin())) {
        halves.emplace_back(group.begin(), middle);
        halves.emplace_back(middle, group.end());
      }
    }
    std::erase(halves, Sites());
    groups_ = std::move(halves);
  }

  const Minimization& search_;
  std::vector<Sites> groups_;
  Sites sites_;
  Sites needed_;                 // single sites without which the goal was missed
  double db_;                    // of `sites_`
  std::vector<Scored> scored_;   // in the last round
  std::vector<Scored> diffuse_;  // still in `sites_`, but no longer in `groups_`
  size_t trials_ = 0;
  bool has_run_out_ = false;
};

}  // namespace

size_t bisect(size_t low, size_t high, const std::function<bool(size_t)>& holds) {
  while (high - low > 1) {
    const size_t middle = low + (high - low) / 2;
    (holds(middle) ? high : low) = middle;
  }
  return high;
}

Minimum minimize(std::vector<Sites> groups, double db, const Minimization& search) {
  return Minimizer(std::move(groups), db, search).run();
}

std::optional<Sites> minimize_ranked(std::span<const size_t> ranked, const Oracle& oracle,
                                     double goal_db) {
  const auto are_enough = [&](size_t count) {
    return oracle({ranked.begin(), ranked.begin() + static_cast<ptrdiff_t>(count)}, goal_db) >=
           goal_db;
  };
  if (ranked.empty() || !are_enough(ranked.size())) {
    return std::nullopt;
  }
  std::vector<Sites> singles;
  for (const size_t site : ranked.first(bisect(0, ranked.size(), are_enough))) {
    singles.push_back({site});
  }
  return minimize(std::move(singles), goal_db, {oracle, goal_db}).sites;
}

}  // namespace plumb
