#pragma once

// Exact arithmetic on quantized tensors, for expansions.

#include <string_view>

#include "ops/trace.h"

namespace plumb {

/// A composite operator on quantized tensors. Lowering leaves it as it is.
class QuantizedOp : public CompositeOp {
 public:
  using CompositeOp::CompositeOp;

  Traits traits() const final { return {.float32_only = true}; }
};

namespace nn {

/// Fails unless the input at `data` is int8 or uint8, and the one at `zero_point` absent or alike.
DType byte_type(InputTypes inputs, size_t data, size_t zero_point);

/// A scale or zero point for a whole tensor, as a scalar. Absent if `x` is.
Term per_tensor(Trace& trace, std::string_view what, Term x);

/// The int64 product of two 8-bit tensors, less their optional zero points. A vector of zero points
/// serves the rows of `a`, or the columns of `b`.
Term integer_matmul(Trace& trace, Term a, Term a_zero, Term b, Term b_zero);

/// Integer sums as floats: times both scales, plus an optional bias.
Term dequantized_sums(Trace& trace, Term sums, Term a_scale, Term b_scale, Term bias);

/// `sums` times `multiplier` plus `zero_point`, rounded and saturated to the zero point's type.
Term requantized(Trace& trace, Term sums, Term multiplier, Term zero_point);

}  // namespace nn
}  // namespace plumb
