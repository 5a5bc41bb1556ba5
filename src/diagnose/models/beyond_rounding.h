#pragma once

#include "diagnose/models/explain_span.h"

namespace plumb {

/// Whether a span that rounds to integers, and is not sound, is wrong by more than that rounding.
/// `edit` is what cures it, if anything does. It is if another attribute, operator or bias cures
/// it; if many of its weights have another sign, or all have one wrong factor; if it is still wrong
/// with the reference's weights and bias; or if its result is unrelated to the reference's. A
/// milder fault is taken for rounding.
bool differs_beyond_rounding(const ModelPair& pair, const ModelSpan& span,
                             const std::optional<NodeEdit>& edit);

}  // namespace plumb
