#pragma once

// In a speech model, durations pass through Ceil, Round, Floor or a Cast to an integer, and their
// sum sets the size of a Range or an Expand. The smallest error can tip one of them over a whole
// number. A search could find a few layers that cure that on the samples, but they would be right
// only by luck. So the remedy is to keep all that the length is computed from in float32. A repair
// does that even where no sample changes its length, if that is the smaller part of the model.

#include <optional>
#include <string>

#include "candidates/workspace.h"
#include "precision/mixed_model.h"

namespace plumb {

/// How the narrow format changes the whole numbers that decide a size, on one sample.
struct LengthChange {
  size_t layer = 0;  ///< The one that rounds.
  LayerSet layers;   ///< It, and all else that the size is computed from.
  size_t sample = 0;
  double input_db = 0;  ///< Of the values that it rounds.
  size_t changed = 0;   ///< How many come out otherwise. 0 if they are only liable to.
  std::string account;  ///< Sentences, with both sizes.
};

/// The first layer that decides a size and rounds to other numbers on one of the samples. Failing
/// that, the first whose input is inexact, and so may on other data. Only the layers before the
/// size are run.
std::optional<LengthChange> find_length_change(const MixedModel& model, Workspace& workspace,
                                               const SampleIds& samples);

/// The part of the model whose one output is what the change's layer rounds.
MixedModel model_before(const MixedModel& model, const LengthChange& change);

}  // namespace plumb
