#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "compare/finding.h"
#include "compare/range_statistics.h"
#include "diagnose/floats/intermediates.h"
#include "diagnose/floats/wide_search.h"
#include "precision/edit_constants.h"

namespace plumb {

/// How a cause was established.
enum class Evidence {
  Damage,       ///< Simulating only this damage at the site makes the outputs fail again.
  Accumulator,  ///< No tensor is to blame, and the site's layer sums in the narrow format.
  Region,       ///< No single effect explains it, but widening the region cures it.
  Spread,       ///< Small errors add up; the site is in the region that adds the most.
  Account,      ///< No tensor was tried. The blame has its own words.
};

struct Blame {
  Cause cause = Cause::PrecisionLoss;
  Evidence evidence = Evidence::Damage;
  Site site;
  double damaged_db = 0;         ///< For Evidence::Damage, the outputs with that damage alone.
  LayerSet likewise;             ///< Other layers of the region in which the same thing starts.
  bool shares_a_stream = false;  ///< They and this one are fed by the same large or small values.
  std::optional<StatedNumber> stated;  ///< The attribute from which the site's values come.
  std::string account = {};  ///< For Evidence::Account, sentences in place of the cause's.
  std::string remedy = {};   ///< In place of the usual one, if not empty.
  std::optional<Intermediate> inside;  ///< What the site is, if it lies inside its layer.
};

/// Layers that have to be wide together, and why.
struct Fault {
  LayerSet layers;
  Score alone;  ///< With these layers narrow and every other fault repaired.
  std::vector<Blame> blames;
  /// How many regions among its layers were not tried, since they are copies of one that was.
  size_t untried_copies = 0;
};

/// The float32 ranges of single samples, each measured when it is first asked for.
class SampleRanges {
 public:
  SampleRanges(const MixedModel& model, Workspace& workspace)
      : model_(model), workspace_(workspace) {}

  const RangeStatistics& of(size_t sample);

 private:
  const MixedModel& model_;
  Workspace& workspace_;
  std::map<size_t, RangeStatistics> statistics_;
};

/// Told of some faults as soon as no later one can be merged with them.
using FaultListener = std::function<void(const std::vector<Fault>&)>;

/// Splits the layers that need float32 into independent faults, worst first. Finds the cause of
/// each by simulating one effect of the narrow format at a time. If the budget runs out, the layers
/// that are left make one unexplained fault. Of very many copies of a region, only one is tried.
/// The result has a fault for each, and the listener is told of them as one.
std::vector<Fault> find_faults(const MixedModel& model, Comparator& comparator, const WideSet& wide,
                               double goal_db, SampleRanges& ranges,
                               const FaultListener& listener = {});

}  // namespace plumb
