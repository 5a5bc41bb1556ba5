#pragma once

// Repairs that need no float32 node. They are only proposals: the caller runs each to see.

#include <functional>
#include <string>

#include "compare/finding.h"
#include "compare/range_statistics.h"
#include "precision/edit_constants.h"
#include "precision/mixed_model.h"
#include "precision/rescale.h"

namespace plumb {

enum class Method { Float32, Clamp, Epsilon, Rescale, Headroom };

/// The word that reports use, such as "rescale".
std::string_view name_of(Method method);

struct Remedy {
  Method method = Method::Clamp;
  Graph graph;
  std::string description;
  Exponents moved;  ///< Tensors that keep their names, but not their ranges.
};

struct FaultSite {
  Cause cause = Cause::Overflow;
  Site site;
  LayerSet region;                     ///< The layers that are wide on its account.
  LayerSet wide;                       ///< All that are wide.
  std::optional<StatedNumber> stated;  ///< The attribute from which the site's values come.
};

struct RemedyOptions {
  double headroom = 2;
  bool may_add_nodes = false;  ///< A Mul on each side of the region, where no constant will do.
};

/// Tries a remedy, and says whether it is good enough.
using RemedyTrial = std::function<bool(Remedy)>;

/// Offers remedies, the gentlest first, until `accept` takes one.
void propose_remedies(const MixedModel& model, const RangeStatistics& ranges,
                      const FaultSite& fault, const RemedyOptions& options,
                      const RemedyTrial& accept);

}  // namespace plumb
