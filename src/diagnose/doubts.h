#pragma once

// What makes a check inconclusive. Each function adds to `doubts` only if there is one.

#include <vector>

#include <optional>
#include "compare/comparator.h"
#include "compare/outcome.h"
#include "precision/mixed_model.h"

namespace plumb {

void doubt_random_data(const Samples& samples, std::vector<Doubt>& doubts);

/// Outputs of which nothing was judged, neither they themselves nor what they are selected from.
/// Indices that are all the same need no more.
void doubt_uncompared(const Verdict& verdict, std::vector<Doubt>& doubts);

/// For a quantized model that is judged without its float original. `unchecked` completes the
/// sentence "The model is quantized, and has no float reference, so".
Doubt doubt_quantized(std::string_view unchecked);

/// A reference that is quantized itself has lost what the model has.
void doubt_reference(const std::optional<Graph>& reference, std::vector<Doubt>& doubts);

/// For a model that is its own reference: what it may have lost when it was converted.
void doubt_stored_constants(const MixedModel& model, Comparator& comparator, double pass_mark_db,
                            std::vector<Doubt>& doubts);

}  // namespace plumb
