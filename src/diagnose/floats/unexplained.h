#pragma once

#include "compare/comparator.h"
#include "compare/finding.h"
#include "precision/mixed_model.h"

namespace plumb {

/// Explains a failure that remains with every layer in float32: an output's type is too narrow, a
/// stored constant has overflowed, or the model differs from its reference.
Finding unexplained_finding(const MixedModel& model, Comparator& comparator,
                            const SampleIds& samples);

}  // namespace plumb
