#pragma once

// MatMulInteger and ConvInteger give raw int32 sums. A dynamically quantized model casts those to
// float32 at once, and that is what an IntegerLayer with a scale of 1 computes.

#include "engine/integer/deduction.h"

namespace plumb::integer {

bool gives_raw_sums(const Op& op);

/// Computes `sums`, the result of `op` on `inputs`, as float32 with the integer kernels. Absent if
/// they cannot run it.
Term raw_sums_in_floats(Trace& trace, const Deduction& known, const Op& op, InputList<Term> inputs,
                        Term sums);

}  // namespace plumb::integer
