#pragma once

// Products whose weights alone are quantized, in blocks, to a few bits each.

#include <climits>

#include "ops/nn/matmul.h"

namespace plumb {

/// MatMulNBits' `accuracy_level` from which activations may be rounded to int8.
inline constexpr int64_t kInt8AccuracyLevel = 4;

/// Each of the matrix's columns is stored on its own, in blocks, with the low bits of a byte first.
struct Packing {
  /// From the attributes K, N, bits and block_size.
  static Packing read(OpReader& reader);
  Attributes attributes() const;

  int64_t blocks() const { return (rows + block - 1) / block; }
  int64_t bytes_for(int64_t count) const { return (count * bits + CHAR_BIT - 1) / CHAR_BIT; }
  int64_t middle_level() const { return int64_t{1} << (bits - 1); }

  uint8_t level(const uint8_t* bytes, int64_t index) const {
    const int64_t bit = index * bits;
    return (bytes[bit / CHAR_BIT] >> (bit % CHAR_BIT)) & ((1 << bits) - 1);
  }

  /// Packs a matrix of 4- or 8-bit integers, whose axis `column_axis` runs over the columns. Signed
  /// ones are counted from the middle level.
  Tensor pack(const Tensor& levels, size_t column_axis) const;

  int64_t rows = 0;
  int64_t columns = 0;
  int64_t bits = 4;
  int64_t block = 0;
};

/// From packed weights, scales and optional zero points, which are packed alike or are floats.
class UnpackedWeights final : public PlainOp {
 public:
  explicit UnpackedWeights(OpReader& reader);

  const Packing& packing() const { return packing_; }

  std::vector<DType> output_types(InputTypes /*inputs*/) const override { return {DType::Float32}; }
  std::vector<Shape> output_shapes(Operands inputs) const override;
  void evaluate(Inputs inputs, Outputs outputs) const override;

 private:
  float zero_point(const Tensor& points, int64_t column, int64_t block) const;

  Packing packing_;
};

/// A MatMul whose left rows are first rounded to int8, with a scale for each block.
class RoundedMatMul final : public MatMul {
 public:
  explicit RoundedMatMul(OpReader& reader);

  int64_t block() const { return block_; }

  /// Those rows, as the product takes them.
  Tensor rounded(const Tensor& rows) const;

  void evaluate(Inputs inputs, Outputs outputs) const override;

 private:
  int64_t block_;
};

}  // namespace plumb
