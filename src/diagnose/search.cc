#include "diagnose/search.h"

#include <algorithm>
#include <set>

namespace plumb {
namespace {

/// While groups are coarse, half of the error allowed is held back. Otherwise the first groups to
/// go could use it all up, and every site left would seem necessary.
constexpr double kCoarseSlackDb = 3;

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
        return {std::move(sites_), !has_run_out_};
      }
      halve_remaining();
    }
  }

 private:
  Sites all_but(const Sites& dropped) const {
    Sites rest;
    std::set_difference(sites_.begin(), sites_.end(), dropped.begin(), dropped.end(),
                        std::inserter(rest, rest.end()));
    return rest;
  }

  /// Nothing, if that would leave no site, or no trial is left.
  std::optional<double> score_without(const Sites& dropped, double needed_db) {
    if (dropped.size() == sites_.size()) {
      return std::nullopt;
    }
    has_run_out_ = has_run_out_ || trials_++ >= search_.most_trials;
    return has_run_out_ ? std::nullopt : std::optional(search_.oracle(all_but(dropped), needed_db));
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
    for (const Sites& group : groups_) {
      const std::optional<double> db =
          needed_.contains(*group.begin()) ? std::nullopt : score_without(group, search_.goal_db);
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
  Sites needed_;  // single sites without which the goal was missed
  double db_;     // of `sites_`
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
