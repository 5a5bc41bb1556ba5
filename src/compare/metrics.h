#pragma once

// Comparing one tensor of one sample with the reference's.

#include <span>
#include <vector>

#include "compare/verdict.h"

namespace plumb {

/// The metric of a whole tensor. Where the reference is NaN nothing is checked, which is a flaw if
/// that is everywhere, or if the reference is not known to be right.
Metric compare_values(const Tensor& expected, const Tensor& actual, bool trusts_reference);

/// `actual` in the shape of `expected`, if it is a flat buffer of that size, as a device hands
/// back.
Tensor unflattened(const Tensor& actual, const Tensor& expected);

/// Zeroes the places of a selection's candidates that a mask rules out in both tensors. How low
/// they are does not matter there, and would drown the errors of the rest. If the selection is
/// known to agree, any that has become minus infinity counts as ruled out.
void leave_out_masked(Tensor& expected, Tensor& actual, bool selection_agrees);

/// A metric for each part, given PartMap's labels. The tensors have the same shape.
std::vector<Metric> compare_parts(const Tensor& expected, const Tensor& actual,
                                  const Tensor& labels, size_t part_count);

/// How far two tensors of indices agree: place by place or, where they are lists of rows such as
/// kept boxes, as sets.
Metric compare_indices(const Tensor& expected, const Tensor& actual);

/// For a tensor whose elements cannot be paired with the reference's: is it as finite?
Metric compare_finiteness(const Tensor& expected, const Tensor& actual);

/// For a list of boxes: the share of its rows that have a near twin, in any order. Nothing for a
/// tensor that is no such list.
std::optional<double> match_boxes(const Tensor& expected, const Tensor& actual);

}  // namespace plumb
