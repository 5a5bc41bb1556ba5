#pragma once

// Repairs of a float model that need no float32 node.

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "compare/finding.h"
#include "compare/range_statistics.h"
#include "precision/edit_constants.h"
#include "precision/mixed_model.h"
#include "precision/rescale.h"

namespace plumb {

/// Where a cause was confirmed, in the model as earlier remedies have left it.
struct FaultSite {
  const MixedModel& model;
  const RangeStatistics& ranges;  ///< In float32.
  Cause cause;
  Site site;
  LayerSet region;                     ///< The layers that this fault keeps in float32.
  LayerSet wide;                       ///< All that are wide.
  std::optional<StatedNumber> stated;  ///< The attribute from which the site's values come.
  double headroom;

  DType type() const { return site.is_inside() ? DType::Float16 : model.layer(site.layer).type; }
};

/// An edited float graph, to be tried in the narrow format.
struct Edit {
  std::string method;
  Graph graph;
  std::string description;
  Exponents moved;  ///< The tensors that were rescaled in place, and by what powers of two.
  std::vector<std::string> nodes;  ///< Those that it rewrites.
  bool keeps_function = false;     ///< In float32, on any input. If not, that has to be tested.
};

/// Runs an edit, and says whether it is good enough.
using EditTrial = std::function<bool(Edit)>;

/// Offers edits, the gentlest first. True as soon as one is accepted.
using FloatRemedy = bool (*)(const FaultSite& fault, const EditTrial& accept);

/// Gives a mask constant or a fill value a size that the format holds. In float32, the outputs
/// change only if the number was no mask.
bool propose_clamps(const FaultSite& fault, const EditTrial& accept);
/// Raises a constant or a bound that would vanish to the least normal number. That changes the
/// float32 outputs slightly.
bool propose_epsilons(const FaultSite& fault, const EditTrial& accept);

/// Rewrites exponentials and logarithms so that no value on the way leaves the range.
bool propose_stable_forms(const FaultSite& fault, const EditTrial& accept);

/// Moves the fault's tensors into range by powers of two, which constants take up.
bool propose_rescalings(const FaultSite& fault, const EditTrial& accept);

/// Scales each row that a norm squares by its own peak, at run time.
bool propose_stable_norms(const FaultSite& fault, const EditTrial& accept);

/// Moves the fault's tensors into range with a Mul on each side of its region.
bool propose_local_rescalings(const FaultSite& fault, const EditTrial& accept);

using NewValue = std::function<float(float)>;

/// The blamed attribute, or the extreme of the blamed constant as it is now.
float blamed_number(const FaultSite& fault);

/// Gives new values to the blamed attribute, or to the region's constants: those that overflow or,
/// with `only_scalars`, those that are one number. `verb` begins the description.
Edit edit_numbers(const FaultSite& fault, const NewValue& change, bool only_scalars,
                  std::string method, std::string_view verb);

}  // namespace plumb
