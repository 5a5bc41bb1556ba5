#pragma once

// Small computations that several importers spell out in the same way.

#include "formats/draft/draft.h"

namespace plumb {

ValueId gelu(Draft& draft, ValueId x, bool uses_tanh);

/// `type` of `x` and a scalar of its type, as in `with_scalar(draft, "Mul", x, 0.5)`.
ValueId with_scalar(Draft& draft, std::string_view type, ValueId x, double operand);

/// `x` with its last two axes exchanged.
ValueId transposed_matrices(Draft& draft, ValueId x);

}  // namespace plumb
