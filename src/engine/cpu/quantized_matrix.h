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

/// Nothing unless `stored_blocks_of` finds any.
std::optional<QuantizedMatrix> as_quantized_matrix(PlanBuilder& builder, const View& matrix);

}  // namespace plumb
