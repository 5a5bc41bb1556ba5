#pragma once

// Shape rules for tensors with open sizes, for the operators that the importer writes.

#include "formats/draft/facts.h"

namespace plumb {

/// What is known of the shape of one of `op`'s results. May fail if the inputs do not fit.
std::optional<Shape> open_shape(const OpPtr& op, const std::vector<Facts>& inputs, size_t output);

/// The rank of its results, with all sizes open. Never fails.
std::optional<Shape> rank_alone(const OpPtr& op, const std::vector<Facts>& inputs);

}  // namespace plumb
