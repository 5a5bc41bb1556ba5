#pragma once

// The textbook formulas of the plain operators that devices compute in several steps. They give
// what the operators' own evaluations give, until those steps are rounded.
//
// A sum is one step, and so is rounded once, which is close to what a device gets by adding in a
// tree. Softmax subtracts its greatest value first, and ReduceLogSumExp does not.

#include "ops/trace.h"

namespace plumb {

bool has_usual_expansion(const Op& op);

/// `op` must have one, and the inputs must have passed its rules.
Terms usual_expansion(Trace& trace, const Op& op, InputList<Term> inputs);

}  // namespace plumb
