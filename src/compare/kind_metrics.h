#pragma once

// Ratios of signal to error that count only what an output of each kind is read for.

#include "compare/meaning.h"
#include "compare/verdict.h"

namespace plumb {

/// What to take from logits to make them the logarithms of probabilities.
double log_sum_exp(std::span<const float> row);

/// Revises the plain metric of a tensor that has no flaw. `with_distance` adds the figure that is
/// reported for its kind, which searches do not need.
void measure_by_kind(const Meaning& meaning, const Tensor& expected, const Tensor& actual,
                     bool with_distance, Metric& metric);

/// Sets an error in scores against at least one score of 0.5, so that it is not magnified where all
/// of them are near zero. A detector's have its boxes to speak for them, and get a score of 1.
void measure_as_scores(OutputKind kind, Metric& metric);

}  // namespace plumb
