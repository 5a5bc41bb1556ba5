#include "engine/lower/quantized_matrix.h"

#include <algorithm>

#include "engine/arena.h"
#include "engine/weight_cache.h"
#include "ops/microsoft/packed_weights.h"
#include "ops/quantized/quantize.h"
#include "support/files.h"

namespace plumb {
namespace {

/// Quantized weights as a model holds them: packed by MatMulNBits, or a byte each for a
/// DequantizeLinear.
struct StoredBlocks {
  Packing packing;
  Tensor levels;
  Tensor scales;
  Tensor zero_points;
  std::optional<size_t> column_axis;  // of the levels, unless they are packed

  bool is_signed() const { return levels.dtype() == DType::Int4 || levels.dtype() == DType::Int8; }

  /// Of the scale and the unpacked zero point of a block.
  int64_t place_of(int64_t column, int64_t block) const {
    if (scales.size() == 1) {
      return 0;
    }
    return column_axis == 1 ? block * packing.columns + column : column * packing.blocks() + block;
  }

  template <typename T, typename Read>
  std::vector<T> by_column(const Read& read) const {
    std::vector<T> values;
    values.reserve(static_cast<size_t>(packing.columns * packing.blocks()));
    for (int64_t column = 0; column < packing.columns; ++column) {
      for (int64_t block = 0; block < packing.blocks(); ++block) {
        values.push_back(read(column, block));
      }
    }
    return values;
  }

  std::vector<float> scales_by_column() const {
    const Tensor wide = scales.converted(DType::Float32);
    const std::span<const float> all = wide.values<float>();
    return by_column<float>([&](int64_t column, int64_t i) { return all[place_of(column, i)]; });
  }

  /// Unsigned, as the packed levels are. Empty if all are the middle level.
  std::vector<uint8_t> zero_points_by_column() const {
    if (!zero_points && (!column_axis || is_signed())) {
      return {};
    }
    const auto* bytes = reinterpret_cast<const uint8_t*>(zero_points.data());
    const int64_t offset = is_signed() ? packing.middle_level() : 0;
    std::vector<uint8_t> points = by_column<uint8_t>([&](int64_t column, int64_t block) -> int64_t {
      if (!column_axis) {
        return packing.level(bytes + column * packing.bytes_for(packing.blocks()), block);
      }
      return zero_points ? (bytes[place_of(column, block)] + offset) & ((1 << packing.bits) - 1)
                         : 0;
    });
    const auto is_middle = [&](uint8_t point) { return point == packing.middle_level(); };
    return std::all_of(points.begin(), points.end(), is_middle) ? std::vector<uint8_t>() : points;
  }
};

std::optional<Packing> packing_of_dequantized(const Op& op, const Tensor& levels,
                                              const Tensor& scales, size_t column_axis) {
  const int64_t rows = levels.shape()[1 - column_axis];
  const auto block = op.attribute<int64_t>("block_size", 0);
  Packing packing{rows, levels.shape()[column_axis], bits_of(levels.dtype()), rows};
  if (scales.size() == 1) {
    return packing;
  }
  const size_t axis = resolve_axis(op.attribute<int64_t>("axis", 1), 2);
  packing.block = block > 0 ? std::min(block, rows) : rows;
  return (axis == column_axis) == (block == 0) ? std::optional(packing) : std::nullopt;
}

std::optional<StoredBlocks> stored_blocks(PlanBuilder& builder, const FoldedStep& folded,
                                          const View& matrix) {
  const auto input = [&](size_t position) {
    const View& view = InputList<View>(folded.inputs)[position];
    return view ? builder.tensor_of(view) : Tensor();
  };
  if (const auto* unpacking = dynamic_cast<const UnpackedWeights*>(folded.op.get())) {
    const bool suits = matrix.is_dense({0, 1}) && !is_float(input(2).dtype());
    return suits ? std::optional(StoredBlocks{unpacking->packing(), input(0), input(1), input(2)})
                 : std::nullopt;
  }
  const size_t column_axis = matrix.is_dense({0, 1}) ? 1 : 0;
  if (!is_dequantize(*folded.op) || !is_integer(folded.inputs[0].dtype) ||
      !matrix.is_dense({1 - column_axis, column_axis}) ||
      folded.inputs[0].shape != matrix.permuted({1 - column_axis, column_axis}).shape) {
    return std::nullopt;
  }
  const std::optional<Packing> packing =
      packing_of_dequantized(*folded.op, input(0), input(1), column_axis);
  return packing ? std::optional(StoredBlocks{*packing, input(0), input(1), input(2), column_axis})
                 : std::nullopt;
}

bool suits_kernels(const Packing& packing, const View& matrix) {
  return (packing.bits == 4 || packing.bits == 8) &&
         matrix.shape == Shape{packing.rows, packing.columns} &&
         packing.rows % BlockLayout::kDepthStep == 0 &&
         packing.block % BlockLayout::kDepthStep == 0;
}

/// What the layout needs to know of the scales and the zero points, for which all must be read.
Tensor survey(const StoredBlocks& stored) {
  const std::vector<float> scales = stored.scales_by_column();
  const auto is_half = [](float scale) { return round_to(DType::Float16, scale) == scale; };
  return Tensor::vector<int64_t>({!stored.zero_points_by_column().empty(),
                                  std::all_of(scales.begin(), scales.end(), is_half)});
}

Tensor packed_for_kernels(const StoredBlocks& stored, const BlockLayout& layout, ThreadPool& pool) {
  const Tensor levels =
      stored.column_axis ? stored.packing.pack(stored.levels, *stored.column_axis) : stored.levels;
  const auto bytes = allocate_block(static_cast<size_t>(layout.bytes()));
  pack_blocks(layout,
              {levels.values<uint8_t>(), stored.scales_by_column(), stored.zero_points_by_column()},
              bytes.get(), pool);
  for (const Tensor* source : {&stored.levels, &stored.scales}) {
    drop_mapped_pages(source->owner(), {source->data(), source->byte_size()});
  }
  return Tensor::borrow(DType::UInt8, {layout.bytes()}, bytes.get(), bytes);
}

}  // namespace

std::optional<QuantizedMatrix> as_quantized_matrix(PlanBuilder& builder, const View& matrix) {
  const FoldedStep* folded = builder.origin_of(matrix);
  const Constant weights = builder.constant_of(matrix);
  if (folded == nullptr || weights.dtype() != DType::Float32 || weights.size() != matrix.size()) {
    return std::nullopt;
  }
  const std::optional<StoredBlocks> stored = stored_blocks(builder, *folded, matrix);
  if (!stored || !suits_kernels(stored->packing, matrix)) {
    return std::nullopt;
  }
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
