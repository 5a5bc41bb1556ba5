// Products whose weights alone are quantized, in blocks, to a few bits each.

#include <climits>

#include "ops/microsoft/family.h"
#include "ops/nn/layer_rules.h"
#include "ops/nn/layer_terms.h"
#include "ops/registry.h"
#include "support/error.h"

namespace plumb {
namespace {

/// Each of the matrix's columns is stored on its own, in blocks, with the low bits of a byte first.
struct Packing {
  explicit Packing(OpReader& reader)
      : rows(nn::read_size(reader, "K")),
        columns(nn::read_size(reader, "N")),
        bits(nn::read_size(reader, "bits", 4)),
        block(nn::read_size(reader, "block_size")) {
    if (CHAR_BIT % bits != 0 || block % CHAR_BIT != 0) {
      fail(ErrorKind::Unsupported,
           "'bits' is {} and 'block_size' {}, but must be a divisor and a multiple of 8", bits,
           block);
    }
    nn::refuse_option(reader, "weight_prepacked");
    reader.ignore("accuracy_level");  // it permits less accuracy, and does not demand it
  }

  int64_t blocks() const { return (rows + block - 1) / block; }
  int64_t bytes_for(int64_t count) const { return (count * bits + CHAR_BIT - 1) / CHAR_BIT; }

  float level(const uint8_t* bytes, int64_t index) const {
    const int64_t bit = index * bits;
    return static_cast<float>((bytes[bit / CHAR_BIT] >> (bit % CHAR_BIT)) & ((1 << bits) - 1));
  }

  int64_t rows;
  int64_t columns;
  int64_t bits;
  int64_t block;
};

void require_size(std::string_view what, const Shape& shape, const Shape& expected) {
  if (element_count(shape) != element_count(expected)) {
    nn::require_shape(what, shape, expected);
  }
}

/// From packed weights, scales and optional zero points, which are packed alike or are floats.
class UnpackedWeights final : public PlainOp {
 public:
  explicit UnpackedWeights(OpReader& reader) : PlainOp(reader.spec()), packing_(reader) {}

  std::vector<DType> output_types(InputTypes /*inputs*/) const override { return {DType::Float32}; }

  std::vector<Shape> output_shapes(Operands inputs) const override {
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

  void evaluate(Inputs inputs, Outputs outputs) const override {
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
              (packing_.level(bytes, i) - zero) * scales[index];
        }
      }
    }
  }

 private:
  float zero_point(const Tensor& points, int64_t column, int64_t block) const {
    if (!points) {
      return static_cast<float>(1 << (packing_.bits - 1));
    }
    if (is_float(points.dtype())) {
      return points.values<float>()[column * packing_.blocks() + block];
    }
    return packing_.level(&points.values<uint8_t>()[column * packing_.bytes_for(packing_.blocks())],
                          block);
  }

  Packing packing_;
};

class MatMulNBits final : public CompositeOp {
 public:
  explicit MatMulNBits(OpReader& reader) : CompositeOp(reader.spec()), packing_(reader) {}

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
                    {{"K", packing_.rows},
                     {"N", packing_.columns},
                     {"bits", packing_.bits},
                     {"block_size", packing_.block}});
    return {nn::affine(trace, inputs[kX], weights, inputs[kBias])};
  }

 private:
  enum Input : size_t { kX, kWeights, kScales, kZeroPoints, kGroupIndices, kBias };

  Packing packing_;
};

}  // namespace

void add_packed_weight_ops(OpList& list) {
  list.add<MatMulNBits>("MatMulNBits", {3, 6}, kMicrosoftDomain);
  list.add<UnpackedWeights>("UnpackedWeights", {2, 3}, kInternalDomain);
}

}  // namespace plumb
