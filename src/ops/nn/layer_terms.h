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

/// `x` with its last two axes exchanged.
Term transposed_matrices(Trace& trace, Term x);

Term concat(Trace& trace, const Terms& parts, int64_t axis);
Term zeros(Trace& trace, const Shape& shape, Term like);

/// `x` over the root of (`epsilon` plus the mean of its squares from `axis` on).
Term over_root_mean_square(Trace& trace, Term x, int64_t axis, float epsilon);

}  // namespace plumb::nn
