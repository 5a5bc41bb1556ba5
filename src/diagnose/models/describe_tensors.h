#pragma once

// Sentences on how a tensor of the model relates to the reference's.

#include <string>

#include "buffers/diff_tensor.h"

namespace plumb {

/// What `plumb diff` makes of two tensors, without its advice. Empty if nothing.
std::string account_of(const Tensor& expected, const Tensor& actual,
                       const buffers::Parties& parties);

/// Knows the ways in which converters get weights wrong, which a plain comparison would not name.
std::string describe_weights(const Tensor& expected, const Tensor& actual);

}  // namespace plumb
