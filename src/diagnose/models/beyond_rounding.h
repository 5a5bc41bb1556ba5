#pragma once

#include "diagnose/models/explain_span.h"

namespace plumb {

/// Whether a span that rounds to integers, and is not sound, is wrong by more than that rounding.
/// `edit` is what cures it, if anything does.
bool differs_beyond_rounding(const ModelPair& pair, const ModelSpan& span,
                             const std::optional<NodeEdit>& edit);

}  // namespace plumb
