#pragma once

// Bisection and minimization for all searches. They see a model only through a callback.

#include <cstdint>

#include <functional>
#include <optional>
#include <set>
#include <span>
#include <vector>

namespace plumb {

/// The least count in (low, high] for which `holds`, which is known to hold for `high`.
size_t bisect(size_t low, size_t high, const std::function<bool(size_t count)>& holds);

/// Places where the model can be changed, such as layers to widen, by the caller's own numbers.
using Sites = std::set<size_t>;

/// The outputs' score when just these sites are changed. It may give up early on a score that falls
/// under `needed_db`.
using Oracle = std::function<double(const Sites& sites, double needed_db)>;

enum class DropOrder {
  LastFirst,    ///< The caller has ranked them, best first. Each costs one trial.
  LeastMissed,  ///< First scores dropping each alone, which takes up to twice the trials.
};

/// Where every site matters a little, halving goes on down to single ones, at a trial each, and
/// finds nothing. So once many groups are needed and none is remarkable, they are left as they are.
struct Diffusion {
  /// Whether a group that is needed shows no fault of its own. `db` is the score without it.
  std::function<bool(const Sites& group, double db)> is_ordinary;
  size_t fewest_groups = SIZE_MAX;
};

struct Minimization {
  Oracle oracle;
  double goal_db = 0;
  DropOrder order = DropOrder::LastFirst;
  size_t most_trials = SIZE_MAX;
  Diffusion diffusion = {};   ///< For DropOrder::LeastMissed.
  bool may_drop_all = false;  ///< The oracle changes other sites too, which may be enough.
};

/// Minimizing stops at this share of a time limit, to leave time for confirming or verifying what
/// it has by then.
inline constexpr double kTimeForMinimizing = 0.7;

struct Minimum {
  Sites sites;
  bool is_minimal = true;  ///< False if the trials or the time ran out.
  double db = 0;
  std::vector<Sites> diffuse =
      {};  ///< The groups among the sites that were left whole, worst first.
};

/// Drops whole groups, then their halves and so on, while the score still reaches the goal. `db` is
/// the score with all groups, and must reach the goal. At least one site is left, unless
/// `may_drop_all`.
Minimum minimize(std::vector<Sites> groups, double db, const Minimization& search);

/// Bisects for the fewest of the first `ranked` sites that reach the goal, and minimizes those.
/// Nothing, if all of them together miss it.
std::optional<Sites> minimize_ranked(std::span<const size_t> ranked, const Oracle& oracle,
                                     double goal_db);

}  // namespace plumb
