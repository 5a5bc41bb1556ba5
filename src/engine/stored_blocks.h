#pragma once

#include <optional>
#include <vector>

#include "engine/plan_builder.h"
#include "ops/microsoft/packed_weights.h"

namespace plumb {

/// Quantized weights as a model holds them: packed by MatMulNBits, or a byte each for a
/// DequantizeLinear.
struct StoredBlocks {
  Packing packing;
  Tensor levels;
  Tensor scales;
  Tensor zero_points;
  std::optional<size_t> column_axis;  ///< Of the levels, unless they are packed.

  // These three run column after column, and in each block after block.

  /// Unsigned, with the low bits of a byte first. The last block is stored at full length.
  Tensor packed_levels() const;
  std::vector<float> scales_by_column() const;
  /// Empty if all are the middle level.
  std::vector<uint8_t> zero_points_by_column() const;
};

/// Nothing unless `matrix` is the whole of some constant 4- or 8-bit weights once they are
/// dequantized, and their blocks run along its first axis in multiples of 8.
std::optional<StoredBlocks> stored_blocks_of(PlanBuilder& builder, const View& matrix);

}  // namespace plumb
