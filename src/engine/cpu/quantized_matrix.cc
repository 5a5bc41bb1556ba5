#include "engine/cpu/quantized_matrix.h"

#include <algorithm>

#include "engine/arena.h"
#include "engine/stored_blocks.h"
#include "engine/weight_cache.h"

namespace plumb {
namespace {

/// What the layout needs to know of the scales and the zero points, for which all must be read.
Tensor survey(const StoredBlocks& stored) {
  const std::vector<float> scales = stored.scales_by_column();
  const auto is_half = [](float scale) { return round_to(DType::Float16, scale) == scale; };
  return Tensor::vector<int64_t>({!stored.zero_points_by_column().empty(),
                                  std::all_of(scales.begin(), scales.end(), is_half)});
}

Tensor packed_for_kernels(StoredBlocks stored, const BlockLayout& layout, ThreadPool& pool) {
  stored.levels = stored.levels.in_passing();
  const Tensor levels = stored.packed_levels();
  const auto bytes = allocate_block(static_cast<size_t>(layout.bytes()));
  pack_blocks(layout,
              {levels.values<uint8_t>(), stored.scales_by_column(), stored.zero_points_by_column()},
              bytes.get(), pool);
  return Tensor::borrow(DType::UInt8, {layout.bytes()}, bytes.get(), bytes);
}

}  // namespace

std::optional<QuantizedMatrix> as_quantized_matrix(PlanBuilder& builder, const View& matrix) {
  const std::optional<StoredBlocks> stored = stored_blocks_of(builder, matrix);
  if (!stored) {
    return std::nullopt;
  }
  const Constant weights = builder.constant_of(matrix);
  // The dequantized weights are never made. They only name these forms in the cache.
  const auto derive = [&](WeightCache::Form form, DType dtype, int64_t size, Constant::Make make) {
    const std::vector<int64_t> details = {matrix.strides[0], BlockLayout::panel_width()};
    return builder.weights().derive({{weights}, form, details, dtype, size, std::move(make)},
                                    builder.pool());
  };
  const auto read_scales = [stored = *stored](ThreadPool& /*pool*/) { return survey(stored); };
  const std::vector<int64_t> facts =
      derive(WeightCache::Form::BlockFacts, DType::Int64, 2, read_scales)
          .get(builder.pool())
          .to_int64s();
  const Packing& packing = stored->packing;
  const BlockLayout layout{packing.rows,  packing.columns, packing.bits,
                           packing.block, facts[0] != 0,   facts[1] != 0};
  const auto pack = [stored = *stored, layout](ThreadPool& pool) {
    return packed_for_kernels(stored, layout, pool);
  };
  const Constant packed = derive(WeightCache::Form::Blocks, DType::UInt8, layout.bytes(), pack);
  return QuantizedMatrix{layout, builder.constant(packed, {layout.bytes()})};
}

}  // namespace plumb
