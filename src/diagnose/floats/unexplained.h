#pragma once

#include "compare/comparator.h"
#include "compare/finding.h"
#include "precision/mixed_model.h"

namespace plumb {

/// What can be said of a failure that is still there with every layer in float32: an output is
/// typed too narrowly, the damage is in the file, or the model is not the reference's twin.
Finding unexplained_finding(const MixedModel& model, Comparator& comparator,
                            const SampleIds& samples);

}  // namespace plumb
