#include "engine/stored_blocks.h"

#include <algorithm>

#include "ops/quantized/quantize.h"

namespace plumb {
namespace {

/// So many 4-bit levels fill a 32-bit word.
constexpr int64_t kBlockMultiple = 8;

/// Of the scale and the unpacked zero point of a block.
int64_t place_of(const StoredBlocks& stored, int64_t column, int64_t block) {
  if (stored.scales.size() == 1) {
    return 0;
  }
  const Packing& packing = stored.packing;
  return stored.column_axis == 1 ? block * packing.columns + column
                                 : column * packing.blocks() + block;
}

template <typename T, typename Read>
std::vector<T> by_column(const Packing& packing, const Read& read) {
  std::vector<T> values;
  values.reserve(static_cast<size_t>(packing.columns * packing.blocks()));
  for (int64_t column = 0; column < packing.columns; ++column) {
    for (int64_t block = 0; block < packing.blocks(); ++block) {
      values.push_back(read(column, block));
    }
  }
  return values;
}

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
         packing.rows % kBlockMultiple == 0 && packing.block % kBlockMultiple == 0;
}

}  // namespace

Tensor StoredBlocks::packed_levels() const {
  return column_axis ? packing.pack(levels, *column_axis) : levels;
}

std::vector<float> StoredBlocks::scales_by_column() const {
  const Tensor wide = scales.in_passing().converted(DType::Float32);
  const std::span<const float> all = wide.values<float>();
  return by_column<float>(
      packing, [&](int64_t column, int64_t block) { return all[place_of(*this, column, block)]; });
}

std::vector<uint8_t> StoredBlocks::zero_points_by_column() const {
  const bool is_signed = levels.dtype() == DType::Int4 || levels.dtype() == DType::Int8;
  if (!zero_points && (!column_axis || is_signed)) {
    return {};
  }
  const auto* bytes = reinterpret_cast<const uint8_t*>(zero_points.data());
  const int64_t offset = is_signed ? packing.middle_level() : 0;
  const auto read = [&](int64_t column, int64_t block) -> int64_t {
    if (!column_axis) {
      return packing.level(bytes + column * packing.bytes_for(packing.blocks()), block);
    }
    return zero_points
               ? (bytes[place_of(*this, column, block)] + offset) & ((1 << packing.bits) - 1)
               : 0;
  };
  std::vector<uint8_t> points = by_column<uint8_t>(packing, read);
  const auto is_middle = [&](uint8_t point) { return point == packing.middle_level(); };
  return std::all_of(points.begin(), points.end(), is_middle) ? std::vector<uint8_t>() : points;
}

std::optional<StoredBlocks> stored_blocks_of(PlanBuilder& builder, const View& matrix) {
  const FoldedStep* folded = builder.origin_of(matrix);
  const Constant& weights = builder.constant_of(matrix);
  if (folded == nullptr || weights.dtype() != DType::Float32 || weights.size() != matrix.size()) {
    return std::nullopt;
  }
  std::optional<StoredBlocks> stored = stored_blocks(builder, *folded, matrix);
  return stored && suits_kernels(stored->packing, matrix) ? std::move(stored) : std::nullopt;
}

}  // namespace plumb
