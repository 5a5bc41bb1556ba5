#pragma once

#include <string>
#include <vector>

#include "compare/range_statistics.h"
#include "precision/mixed_model.h"

namespace plumb {

/// Other data often gives values this much larger, so less headroom is worth a note.
inline constexpr double kNearOverflowFactor = 4;

/// How far a narrow tensor is from overflowing.
struct Headroom {
  Site site;
  double peak = 0;
  double factor = 0;  ///< The format's largest number over the peak.
};

/// The narrow tensors of a run, nearest to overflow first. Omits those that have overflowed, and
/// those whose peak comes from a constant, such as a mask, since it does not depend on the data.
std::vector<Headroom> find_headroom(const MixedModel& model, const RangeStatistics& narrow_run);

/// "Pow_53 reaches 31,000, a factor of 2.1 below float16's limit".
std::string describe(const MixedModel& model, const Headroom& headroom);

}  // namespace plumb
