#pragma once

// The precision of a recorded run, as far as its numbers show it.

#include "align/aligner.h"

namespace plumb::traces {

/// The step of the evenly spaced levels on which the values lie, if they use at most `most_levels`.
/// Otherwise 0.
double step_of(const Tensor& values, double most_levels);

/// Float32, Float16, BFloat16, Int8 or Int16: the coarsest that a third of the float tensors show.
DType guess_format(const Graph& graph, const std::vector<AlignedTensor>& aligned);

}  // namespace plumb::traces
