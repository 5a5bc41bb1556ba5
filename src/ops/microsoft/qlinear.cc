// Operators on 8-bit tensors. Each such input is followed by its scale and its zero point.

#include "ops/microsoft/family.h"
#include "ops/nn/layer_rules.h"
#include "ops/nn/layer_terms.h"
#include "ops/nn/window.h"
#include "ops/quantized/integer_layers.h"
#include "ops/registry.h"
#include "support/error.h"

namespace plumb {
namespace {

/// Dequantizes its operands, applies the operator whose name follows "QLinear", and quantizes.
class QLinearOp : public QuantizedOp {
 public:
  std::vector<DType> output_types(InputTypes inputs) const final {
    const size_t result = result_position();
    const std::vector<size_t> operands = operand_positions(inputs.size());
    for (const size_t position : operands) {
      nn::byte_type(inputs, position, position + 2);
      require_scale(inputs, position + 1);
    }
    require_scale(inputs, result);
    return {nn::shared_type(inputs, {operands.front(), result + 1})};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const final {
    const auto single = [&](size_t position) {
      return nn::per_tensor(trace, "a scale or zero point", inputs[position]);
    };
    const std::vector<size_t> positions = operand_positions(inputs.size());
    Terms operands;
    for (const size_t at : positions) {
      operands.push_back(
          trace.apply("DequantizeLinear", {inputs[at], single(at + 1), single(at + 2)}));
    }
    const size_t result = result_position();
    const auto dtype = static_cast<int64_t>(trace.dtype(inputs[positions.front()]));
    return {trace.apply("QuantizeLinear",
                        {compute(trace, operands), single(result), single(result + 1)},
                        {{"output_dtype", dtype}})};
  }

 protected:
  /// `leading_operands` come before the result's scale.
  QLinearOp(OpReader& reader, size_t leading_operands)
      : QuantizedOp(reader.spec()), leading_operands_(leading_operands) {}

  std::string_view float_type() const {
    return std::string_view(type()).substr(std::string_view("QLinear").size());
  }

  virtual Term compute(Trace& trace, const Terms& operands) const {
    return trace.apply(float_type(), operands, spec().attributes);
  }

  virtual std::vector<size_t> operand_positions(size_t /*input_count*/) const {
    return leading_operands_ == 1 ? std::vector<size_t>{0} : std::vector<size_t>{0, 3};
  }

 private:
  /// Where the result's scale is. Its zero point follows.
  size_t result_position() const { return 3 * leading_operands_; }

  static void require_scale(InputTypes inputs, size_t position) {
    if (inputs[position] != DType::Float32) {
      fail(ErrorKind::Malformed, "input {} must be a float32 scale", position + 1);
    }
  }

  size_t leading_operands_;
};

class QLinearBinary final : public QLinearOp {
 public:
  explicit QLinearBinary(OpReader& reader) : QLinearOp(reader, 2) {}
};

class QLinearActivation final : public QLinearOp {
 public:
  explicit QLinearActivation(OpReader& reader) : QLinearOp(reader, 1) {
    if (float_type() == "LeakyRelu") {
      reader.find<float>("alpha");
    }
  }
};

class QLinearConcat final : public QLinearOp {
 public:
  explicit QLinearConcat(OpReader& reader) : QLinearOp(reader, 0) {
    reader.require<int64_t>("axis");
  }

 private:
  std::vector<size_t> operand_positions(size_t input_count) const override {
    std::vector<size_t> positions;
    for (size_t position = 2; position < input_count; position += 3) {
      positions.push_back(position);
    }
    return positions;
  }
};

class QLinearSoftmax final : public QLinearOp {
 public:
  explicit QLinearSoftmax(OpReader& reader)
      : QLinearOp(reader, 1),
        softmax_(make_op({.type = "Softmax",
                          .attributes = {{"axis", reader.get<int64_t>("axis", -1)}},
                          .opset = static_cast<int>(nn::read_size(reader, "opset"))})) {}

 private:
  Term compute(Trace& trace, const Terms& operands) const override {
    return trace.apply(softmax_, operands).front();
  }

  OpPtr softmax_;
};

class QLinearPool final : public QLinearOp {
 public:
  explicit QLinearPool(OpReader& reader)
      : QLinearOp(reader, 1), has_channels_last_(reader.flag("channels_last")) {
    if (float_type() == "AveragePool") {
      WindowRule::read(reader);
      reader.flag("ceil_mode");
      reader.flag("count_include_pad");
    }
  }

 private:
  Term compute(Trace& trace, const Terms& operands) const override {
    nn::require_least_rank("the input", trace.shape(operands[0]), 3);
    std::vector<int64_t> there = nn::counting(0, trace[operands[0]].rank());
    std::vector<int64_t> back = there;
    if (has_channels_last_) {
      std::rotate(there.begin() + 1, there.end() - 1, there.end());
      std::rotate(back.begin() + 1, back.begin() + 2, back.end());
    }
    Attributes attributes = spec().attributes;
    attributes.erase("channels_last");
    const Term y = trace.apply(float_type(), {nn::permuted(trace, operands[0], there)}, attributes);
    return nn::permuted(trace, y, back);
  }

  bool has_channels_last_;
};

class MatMulIntegerToFloat final : public QuantizedOp {
 public:
  explicit MatMulIntegerToFloat(OpReader& reader) : QuantizedOp(reader.spec()) {}

  std::vector<DType> output_types(InputTypes inputs) const override {
    nn::byte_type(inputs, kA, kAZero);
    nn::byte_type(inputs, kB, kBZero);
    return {nn::shared_float_type(inputs, {kAScale, kBScale, kBias})};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Term a_zero = nn::per_tensor(trace, "the first input's zero point", inputs[kAZero]);
    const Term sums = nn::integer_matmul(trace, inputs[kA], a_zero, inputs[kB], inputs[kBZero]);
    return {nn::dequantized_sums(trace, sums, inputs[kAScale], inputs[kBScale], inputs[kBias])};
  }

 private:
  enum Input : size_t { kA, kB, kAScale, kBScale, kAZero, kBZero, kBias };
};

class DynamicQuantizeMatMul final : public QuantizedOp {
 public:
  explicit DynamicQuantizeMatMul(OpReader& reader) : QuantizedOp(reader.spec()) {}

  std::vector<DType> output_types(InputTypes inputs) const override {
    nn::byte_type(inputs, kB, kBZero);
    return {nn::shared_float_type(inputs, {kA, kBScale, kBias})};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Terms a = trace.apply("DynamicQuantizeLinear", {inputs[kA]}, {}, 3);
    const Term sums = nn::integer_matmul(trace, a[0], a[2], inputs[kB], inputs[kBZero]);
    return {nn::dequantized_sums(trace, sums, a[1], inputs[kBScale], inputs[kBias])};
  }

 private:
  enum Input : size_t { kA, kB, kBScale, kBZero, kBias };
};

/// The result is float32, unless it is given a scale and a zero point.
class QGemm final : public QuantizedOp {
 public:
  explicit QGemm(OpReader& reader)
      : QuantizedOp(reader.spec()),
        alpha_(reader.get("alpha", 1.0F)),
        transposes_a_(reader.flag("transA")),
        transposes_b_(reader.flag("transB")) {}

  std::vector<DType> output_types(InputTypes inputs) const override {
    nn::byte_type(inputs, kA, kAZero);
    nn::byte_type(inputs, kB, kBZero);
    nn::require_integers(inputs, {kBias});
    const DType real = nn::shared_float_type(inputs, {kAScale, kBScale, kYScale});
    return {inputs[kYScale] == DType::Undefined ? real : nn::byte_type(inputs, kYZero, kYZero)};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const auto matrix = [&](std::string_view what, Input input, bool transposes) {
      nn::require_rank(what, trace.shape(inputs[input]), 2);
      return transposes ? trace.transpose(inputs[input], {1, 0}) : inputs[input];
    };
    const Term a = matrix("the first input", kA, transposes_a_);
    const Term b = matrix("the second input", kB, transposes_b_);
    const Term product = nn::integer_matmul(trace, a, inputs[kAZero], b, inputs[kBZero]);
    nn::require_broadcast("the bias", trace.shape(inputs[kBias]), trace.shape(product));
    const Term sums = nn::plus(trace, product, trace.cast(inputs[kBias], DType::Int64));
    const Term a_scale = nn::scaled(
        trace, nn::per_tensor(trace, "the first input's scale", inputs[kAScale]), alpha_);
    if (!inputs[kYScale]) {
      return {nn::dequantized_sums(trace, sums, a_scale, inputs[kBScale], {})};
    }
    const Term multiplier =
        trace.apply("Div", {trace.apply("Mul", {a_scale, inputs[kBScale]}), inputs[kYScale]});
    return {nn::requantized(trace, sums, multiplier, inputs[kYZero])};
  }

 private:
  enum Input : size_t { kA, kAScale, kAZero, kB, kBScale, kBZero, kBias, kYScale, kYZero };

  float alpha_;
  bool transposes_a_;
  bool transposes_b_;
};

}  // namespace

void add_qlinear_ops(OpList& list) {
  list.add<QLinearBinary>("QLinearAdd", {2, 8}, kMicrosoftDomain);
  list.add<QLinearBinary>("QLinearMul", {2, 8}, kMicrosoftDomain);
  list.add<QLinearActivation>("QLinearSigmoid", {2, 5}, kMicrosoftDomain);
  list.add<QLinearActivation>("QLinearLeakyRelu", {2, 5}, kMicrosoftDomain);
  list.add<QLinearSoftmax>("QLinearSoftmax", {2, 5}, kMicrosoftDomain);
  list.add<QLinearPool>("QLinearAveragePool", {2, 5}, kMicrosoftDomain);
  list.add<QLinearPool>("QLinearGlobalAveragePool", {2, 5}, kMicrosoftDomain);
  list.add<QLinearConcat>("QLinearConcat", {5, Arity::kMany}, kMicrosoftDomain);
  list.add<MatMulIntegerToFloat>("MatMulIntegerToFloat", {4, 7}, kMicrosoftDomain);
  list.add<DynamicQuantizeMatMul>("DynamicQuantizeMatMul", {3, 5}, kMicrosoftDomain);
  list.add<QGemm>("QGemm", {6, 9}, kMicrosoftDomain);
}

}  // namespace plumb
