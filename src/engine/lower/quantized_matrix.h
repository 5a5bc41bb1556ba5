#pragma once

#include <optional>

#include "engine/plan_builder.h"
#include "kernels/block_weights.h"

namespace plumb {

/// Quantized weights, packed as the kernels read them.
struct QuantizedMatrix {
  BlockLayout layout;
  View bytes;
};

/// Nothing unless `matrix` is the whole of some constant 4- or 8-bit weights once they are
/// dequantized, and their blocks run along its first axis.
std::optional<QuantizedMatrix> as_quantized_matrix(PlanBuilder& builder, const View& matrix);

}  // namespace plumb
