#pragma once

// Steps that the expansions of several layers share.

#include <vector>

#include "ops/trace.h"

namespace plumb::nn {

/// `x` times `factor`. A factor of one takes no step.
Term scaled(Trace& trace, Term x, double factor);

/// `x` plus `addend`, which may be absent.
Term plus(Trace& trace, Term x, Term addend);

/// A vector with one value per channel, shaped to broadcast along axis 1 of `like`. Absent if
/// `vector` is. `what` names it in a message.
Term per_channel(Trace& trace, std::string_view what, Term vector, Term like);

/// `x` with its axes in that order. The order that they already have takes no step.
Term permuted(Trace& trace, Term x, const std::vector<int64_t>& order);

/// `x` times a matrix of `weights`, plus a `bias` that may be absent.
Term affine(Trace& trace, Term x, Term weights, Term bias);

/// `x` plus a vector along its last axis, which may be absent.
Term plus_bias(Trace& trace, Term x, Term bias);

/// `x` with its last two axes exchanged.
Term transposed_matrices(Trace& trace, Term x);

Term concat(Trace& trace, const Terms& parts, int64_t axis);

/// The `index`th of the runs of `size` that `axis` is made of.
Term part(Trace& trace, Term x, int64_t axis, int64_t index, int64_t size = 1);

/// `x` with `before` and `after` values of `fill` around `axis`. A negative count crops.
Term padded(Trace& trace, Term x, size_t axis, int64_t before, int64_t after, double fill = 0);

/// Integers as int64. The run fails, naming `what`, if one is not from `least` to `most`.
Term checked_integers(Trace& trace, std::string_view what, Term x, int64_t least, int64_t most);

Term zeros(Trace& trace, const Shape& shape, Term like);

/// The root of (`epsilon` plus the mean of the squares of `x` from `axis` on).
Term root_mean_square(Trace& trace, Term x, int64_t axis, float epsilon);

}  // namespace plumb::nn
