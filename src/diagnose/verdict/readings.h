#pragma once

// Comparing one tensor of one sample with the reference's.

#include <span>
#include <vector>

#include "diagnose/verdict/verdict.h"

namespace plumb {

/// The reading of a whole tensor. Where the reference is NaN nothing is checked, which is a flaw if
/// that is everywhere, or if the reference is not known to be right.
Reading read_values(const Tensor& expected, const Tensor& actual, bool trusts_reference);

/// A reading for each part, given PartMap's labels. The tensors have the same shape.
std::vector<Reading> read_parts(const Tensor& expected, const Tensor& actual, const Tensor& labels,
                                size_t part_count);

/// How far two tensors of indices agree: place by place or, where they are lists of rows such as
/// kept boxes, as sets.
Reading read_indices(const Tensor& expected, const Tensor& actual);

/// For a tensor whose elements cannot be paired with the reference's: is it as finite?
Reading read_finiteness(const Tensor& expected, const Tensor& actual);

}  // namespace plumb
