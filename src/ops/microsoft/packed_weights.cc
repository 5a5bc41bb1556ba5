#include "ops/microsoft/packed_weights.h"

#include <cmath>

#include "ops/microsoft/family.h"
#include "ops/nn/layer_rules.h"
#include "ops/nn/layer_terms.h"
#include "ops/registry.h"
#include "support/error.h"

namespace plumb {
namespace {

void require_size(std::string_view what, const Shape& shape, const Shape& expected) {
  if (element_count(shape) != element_count(expected)) {
    nn::require_shape(what, shape, expected);
  }
}

void round_to_int8(std::span<float> block) {
  float peak = 0;
  for (const float x : block) {
    peak = std::isfinite(x) ? std::max(peak, std::abs(x)) : NAN;
  }
  const float factor = std::isfinite(INT8_MAX / peak) ? INT8_MAX / peak : 0;
  for (float& x : block) {
    x = std::nearbyint(x * factor) * (peak / INT8_MAX);
  }
}

class MatMulNBits final : public CompositeOp {
 public:
  explicit MatMulNBits(OpReader& reader)
      : CompositeOp(reader.spec()),
        packing_(Packing::read(reader)),
        accuracy_level_(reader.get<int64_t>("accuracy_level", 0)) {
    nn::refuse_option(reader, "weight_prepacked");
  }

  std::vector<DType> output_types(InputTypes inputs) const override {
    nn::refuse_input(inputs, kGroupIndices, "g_idx");
    if (inputs[kWeights] != DType::UInt8 || carrier_of(inputs[kX]) != DType::Float32) {
      fail(ErrorKind::Malformed, "it multiplies {} by {}, but needs float32 or float16, and uint8",
           name_of(inputs[kX]), name_of(inputs[kWeights]));
    }
    if (inputs[kZeroPoints] != DType::UInt8) {
      nn::shared_type(inputs, {kX, kZeroPoints});
    }
    return {nn::shared_type(inputs, {kX, kScales, kBias})};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Term weights =
        trace.apply("UnpackedWeights", {inputs[kWeights], inputs[kScales], inputs[kZeroPoints]},
                    packing_.attributes());
    // Levels 2 and 3 allow 16-bit floats. ONNX Runtime computes those in float32 on x86, as it does
    // level 4 where the zero points are floats.
    if (accuracy_level_ != kInt8AccuracyLevel || is_float(trace.dtype(inputs[kZeroPoints]))) {
      return {nn::affine(trace, inputs[kX], weights, inputs[kBias])};
    }
    const Term product =
        trace.apply("RoundedMatMul", {inputs[kX], weights}, {{"block_size", packing_.block}});
    return {nn::plus_bias(trace, product, inputs[kBias])};
  }

 private:
  enum Input : size_t { kX, kWeights, kScales, kZeroPoints, kGroupIndices, kBias };

  Packing packing_;
  int64_t accuracy_level_;
};

/// A Gather from a table that is quantized in blocks along its last axis. Only the chosen rows are
/// dequantized.
class GatherBlockQuantized final : public CompositeOp {
 public:
  explicit GatherBlockQuantized(OpReader& reader)
      : CompositeOp(reader.spec()),
        bits_(nn::read_size(reader, "bits", 4)),
        block_(nn::read_size(reader, "block_size", 128)),
        quantized_axis_(reader.get<int64_t>("quantize_axis", 1)) {
    nn::refuse_option(reader, "gather_axis");
  }

  std::vector<DType> output_types(InputTypes inputs) const override {
    const DType table = inputs[kTable];
    if ((table != DType::UInt8 && !is_4_bit(table)) ||
        carrier_of(inputs[kScales]) != DType::Float32) {
      fail(ErrorKind::Malformed,
           "its table is {} and its scales are {}, but it needs uint8, uint4 or int4, and floats",
           name_of(table), name_of(inputs[kScales]));
    }
    nn::shared_type(inputs, {kTable, kZeroPoints});
    nn::require_integers(inputs, {kIndices});
    return {inputs[kScales]};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Shape& table = trace.shape(inputs[kTable]);
    nn::require_least_rank("the table", table, 2);
    if (resolve_axis(quantized_axis_, table.size()) != table.size() - 1) {
      fail(ErrorKind::Unsupported, "'quantize_axis' is {}, but must be the table's last axis",
           quantized_axis_);
    }
    Terms rows;
    for (const Input input : {kTable, kScales, kZeroPoints}) {
      rows.push_back(inputs[input] ? trace.apply("Gather", {inputs[input], inputs[kIndices]})
                                   : Term());
    }
    if (is_4_bit(trace.dtype(inputs[kTable]))) {
      return {
          trace.apply("DequantizeLinear", rows, {{"axis", int64_t{-1}}, {"block_size", block_}})};
    }
    Shape shape = trace.shape(rows.front());
    shape.back() = shape.back() * CHAR_BIT / bits_;
    const int64_t count = element_count(nn::axes_before(shape, shape.size() - 1));
    if (element_count(shape) == 0) {
      return {nn::zeros(trace, shape, inputs[kScales])};
    }
    const Packing packing{.rows = shape.back(), .columns = count, .bits = bits_, .block = block_};
    rows.front() = nn::padded(trace, rows.front(), shape.size() - 1, 0,
                              packing.bytes_for(packing.blocks() * block_) - table.back());
    const Term columns = trace.apply("UnpackedWeights", rows, packing.attributes());
    return {trace.reshape(nn::transposed_matrices(trace, columns), shape)};
  }

 private:
  enum Input : size_t { kTable, kIndices, kScales, kZeroPoints };

  int64_t bits_;
  int64_t block_;
  int64_t quantized_axis_;
};

}  // namespace

Packing Packing::read(OpReader& reader) {
  const Packing packing{nn::read_size(reader, "K"), nn::read_size(reader, "N"),
                        nn::read_size(reader, "bits", 4), nn::read_size(reader, "block_size")};
  if (CHAR_BIT % packing.bits != 0 || packing.block % CHAR_BIT != 0) {
    fail(ErrorKind::Unsupported,
         "'bits' is {} and 'block_size' {}, but must be a divisor and a multiple of 8",
         packing.bits, packing.block);
  }
  return packing;
}

Attributes Packing::attributes() const {
  return {{"K", rows}, {"N", columns}, {"bits", bits}, {"block_size", block}};
}

Tensor Packing::pack(const Tensor& levels, size_t column_axis) const {
  const bool is_signed = levels.dtype() == DType::Int4 || levels.dtype() == DType::Int8;
  const int64_t offset = is_signed ? middle_level() : 0;
  const int64_t row_stride = column_axis == 0 ? 1 : columns;
  const int64_t column_stride = column_axis == 0 ? rows : 1;
  const int64_t column_bytes = blocks() * bytes_for(block);
  Tensor packed(DType::UInt8, {columns, blocks(), bytes_for(block)});
  const auto* from = reinterpret_cast<const uint8_t*>(levels.data());
  uint8_t* to = packed.mutable_values<uint8_t>().data();
  for (int64_t column = 0; column < columns; ++column, to += column_bytes) {
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t level = from[row * row_stride + column * column_stride] + offset;
      to[row * bits / CHAR_BIT] |= (level & ((1 << bits) - 1)) << (row * bits % CHAR_BIT);
    }
  }
  return packed;
}

UnpackedWeights::UnpackedWeights(OpReader& reader)
    : PlainOp(reader.spec()), packing_(Packing::read(reader)) {}

std::vector<Shape> UnpackedWeights::output_shapes(Operands inputs) const {
  const int64_t blocks = packing_.blocks();
  require_size("the packed weights", inputs[0].shape,
               {packing_.columns, blocks, packing_.bytes_for(packing_.block)});
  require_size("the scales", inputs[1].shape, {packing_.columns, blocks});
  if (inputs[2]) {
    require_size(
        "the zero points", inputs[2].shape,
        {packing_.columns, is_float(inputs[2].dtype) ? blocks : packing_.bytes_for(blocks)});
  }
  return {{packing_.rows, packing_.columns}};
}

void UnpackedWeights::evaluate(Inputs inputs, Outputs outputs) const {
  const int64_t blocks = packing_.blocks();
  const std::span<const float> scales = inputs[1].values<float>();
  const std::span<float> y = outputs[0].mutable_values<float>();
  for (int64_t block = 0; block < blocks; ++block) {
    const int64_t first = block * packing_.block;
    const int64_t count = std::min(packing_.block, packing_.rows - first);
    for (int64_t column = 0; column < packing_.columns; ++column) {
      const int64_t index = column * blocks + block;
      const uint8_t* bytes =
          &inputs[0].values<uint8_t>()[index * packing_.bytes_for(packing_.block)];
      const float zero = zero_point(inputs[2], column, block);
      for (int64_t i = 0; i < count; ++i) {
        y[(first + i) * packing_.columns + column] =
            (static_cast<float>(packing_.level(bytes, i)) - zero) * scales[index];
      }
    }
  }
}

float UnpackedWeights::zero_point(const Tensor& points, int64_t column, int64_t block) const {
  if (!points) {
    return static_cast<float>(packing_.middle_level());
  }
  if (is_float(points.dtype())) {
    return points.values<float>()[column * packing_.blocks() + block];
  }
  return packing_.level(&points.values<uint8_t>()[column * packing_.bytes_for(packing_.blocks())],
                        block);
}

RoundedMatMul::RoundedMatMul(OpReader& reader)
    : MatMul(reader), block_(nn::read_size(reader, "block_size")) {}

Tensor RoundedMatMul::rounded(const Tensor& rows) const {
  Tensor result = rows.clone();
  const std::span<float> values = result.mutable_values<float>();
  const int64_t depth = rows.shape().back();
  for (int64_t row = 0; row < rows.size(); row += depth) {
    for (int64_t k = 0; k < depth; k += block_) {
      round_to_int8(values.subspan(row + k, std::min(block_, depth - k)));
    }
  }
  return result;
}

void RoundedMatMul::evaluate(Inputs inputs, Outputs outputs) const {
  MatMul::evaluate(Tensors{rounded(inputs[0]), inputs[1]}, outputs);
}

void add_packed_weight_ops(OpList& list) {
  list.add<GatherBlockQuantized>("GatherBlockQuantized", {3, 4}, kMicrosoftDomain);
  list.add<MatMulNBits>("MatMulNBits", {3, 6}, kMicrosoftDomain);
  list.add<RoundedMatMul>("RoundedMatMul", {2, 2}, kInternalDomain);
  list.add<UnpackedWeights>("UnpackedWeights", {2, 3}, kInternalDomain);
}

}  // namespace plumb
