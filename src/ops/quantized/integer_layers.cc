#include "ops/quantized/integer_layers.h"

#include "ops/nn/layer_rules.h"
#include "ops/nn/layer_terms.h"
#include "ops/nn/matmul.h"
#include "ops/nn/window.h"
#include "ops/quantized/family.h"
#include "ops/registry.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

/// `x` less its zero point, both cast to `type`.
Term centred(Trace& trace, Term x, Term zero_point, DType type) {
  if (!zero_point) {
    return trace.cast(x, type);
  }
  nn::require_broadcast("a zero point", trace.shape(zero_point), trace.shape(x));
  return trace.apply("Sub", {trace.cast(x, type), trace.cast(zero_point, type)});
}

/// A vector becomes a column, so that it has one value for each row of a matrix.
Term per_row(Trace& trace, Term x) {
  const Shape& shape = trace.shape(x);
  return shape.size() == 1 && shape[0] != 1 ? trace.reshape(x, {shape[0], 1}) : x;
}

/// A scale or zero point of a convolution's weights, followed by `trailing` axes of size one.
Term per_filter(Trace& trace, std::string_view what, Term x, int64_t filters, size_t trailing) {
  if (!x || element_count(trace.shape(x)) == 1) {
    return nn::per_tensor(trace, what, x);
  }
  nn::require_shape(what, trace.shape(x), {filters});
  return trace.reshape(x, nn::concatenated({filters}, Shape(trailing, 1)));
}

/// The scale of the sums over that of the result.
Term rescaling(Trace& trace, Term first, Term second, Term result) {
  return trace.apply("Div", {trace.apply("Mul", {first, second}),
                             nn::per_tensor(trace, "the output's scale", result)});
}

/// Holds Conv's attributes, and hands them on.
class QuantizedConv : public QuantizedOp {
 public:
  explicit QuantizedConv(OpReader& reader) : QuantizedOp(reader.spec()) {
    WindowRule::read(reader);
    nn::read_size(reader, "group", 1);
  }

 protected:
  Term sums(Trace& trace, Term x, Term x_zero, Term weights, Term weight_zero, Term bias) const {
    const Shape& shape = trace.shape(weights);
    nn::require_least_rank("the weights", shape, 3);
    x_zero = nn::per_tensor(trace, "the input's zero point", x_zero);
    weight_zero =
        per_filter(trace, "the weights' zero point", weight_zero, shape[0], shape.size() - 1);
    return trace.apply(
        "Int64Conv",
        {centred(trace, x, x_zero, DType::Int64),
         centred(trace, weights, weight_zero, DType::Int64), trace.cast(bias, DType::Int64)},
        spec().attributes);
  }
};

class ConvInteger final : public QuantizedConv {
 public:
  using QuantizedConv::QuantizedConv;

  std::vector<DType> output_types(InputTypes inputs) const override {
    nn::byte_type(inputs, 0, 2);
    nn::byte_type(inputs, 1, 3);
    return {DType::Int32};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    return {sums(trace, inputs[0], inputs[2], inputs[1], inputs[3], {})};
  }
};

/// The inputs of QLinearConv and QLinearMatMul.
enum Input : size_t { kX, kXScale, kXZero, kW, kWScale, kWZero, kYScale, kYZero, kBias };

DType qlinear_type(InputTypes inputs) {
  nn::byte_type(inputs, kX, kXZero);
  nn::byte_type(inputs, kW, kWZero);
  nn::shared_float_type(inputs, {kXScale, kWScale, kYScale});
  nn::require_integers(inputs, {kBias});
  return nn::byte_type(inputs, kYZero, kYZero);
}

class QLinearConv final : public QuantizedConv {
 public:
  using QuantizedConv::QuantizedConv;

  std::vector<DType> output_types(InputTypes inputs) const override {
    return {qlinear_type(inputs)};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Term y =
        sums(trace, inputs[kX], inputs[kXZero], inputs[kW], inputs[kWZero], inputs[kBias]);
    const Term x_scale = nn::per_tensor(trace, "the input's scale", inputs[kXScale]);
    const Term w_scale = per_filter(trace, "the weights' scale", inputs[kWScale], trace.shape(y)[1],
                                    trace[y].rank() - 2);
    return {nn::requantized(trace, y, rescaling(trace, x_scale, w_scale, inputs[kYScale]),
                            inputs[kYZero])};
  }
};

class MatMulInteger final : public QuantizedOp {
 public:
  explicit MatMulInteger(OpReader& reader) : QuantizedOp(reader.spec()) {}

  std::vector<DType> output_types(InputTypes inputs) const override {
    nn::byte_type(inputs, 0, 2);
    nn::byte_type(inputs, 1, 3);
    return {DType::Int32};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    return {nn::integer_matmul(trace, inputs[0], inputs[2], inputs[1], inputs[3])};
  }
};

class QLinearMatMul final : public QuantizedOp {
 public:
  explicit QLinearMatMul(OpReader& reader) : QuantizedOp(reader.spec()) {}

  std::vector<DType> output_types(InputTypes inputs) const override {
    return {qlinear_type(inputs)};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Term sums =
        nn::integer_matmul(trace, inputs[kX], inputs[kXZero], inputs[kW], inputs[kWZero]);
    const Term multiplier =
        rescaling(trace, per_row(trace, inputs[kXScale]), inputs[kWScale], inputs[kYScale]);
    return {nn::requantized(trace, sums, multiplier, inputs[kYZero])};
  }
};

}  // namespace

namespace nn {

DType byte_type(InputTypes inputs, size_t data, size_t zero_point) {
  if (inputs[data] != DType::Int8 && inputs[data] != DType::UInt8) {
    fail(ErrorKind::Malformed, "input {} is {}, but must be int8 or uint8", data + 1,
         inputs[data] == DType::Undefined ? "missing" : name_of(inputs[data]));
  }
  return shared_type(inputs, {data, zero_point});
}

Term per_tensor(Trace& trace, std::string_view what, Term x) {
  if (element_count(trace.shape(x)) != 1) {
    fail(ErrorKind::BadShape, "{} must be one number, but has shape {}", what,
         to_string(trace.shape(x)));
  }
  return x ? trace.reshape(x, {}) : x;
}

Term integer_matmul(Trace& trace, Term a, Term a_zero, Term b, Term b_zero) {
  // This many products of at most 255 * 255 add up to less than 2^24, so float32 holds every
  // partial sum exactly, in any order, and the tuned kernels can do the work.
  constexpr int64_t kExactTerms = 256;
  constexpr int64_t kMaxDepth = int64_t{1} << 22;  // each piece is several steps of the trace
  const int64_t depth = MatMul::sizes(trace.shape(a), trace.shape(b)).k;
  if (depth > kMaxDepth) {
    fail(ErrorKind::Limit, "each sum has {} terms; the limit is {}", with_commas(depth),
         with_commas(kMaxDepth));
  }
  const Term left = centred(trace, a, per_row(trace, a_zero), DType::Float32);
  const Term right = centred(trace, b, b_zero, DType::Float32);
  if (element_count(trace.shape(a)) == 0 || element_count(trace.shape(b)) == 0) {
    return trace.cast(trace.apply("MatMul", {left, right}), DType::Int64);
  }
  Term total;
  for (int64_t begin = 0; begin < depth; begin += kExactTerms) {
    const int64_t end = std::min(begin + kExactTerms, depth);
    const Term piece =
        trace.apply("MatMul", {trace.slice(left, -1, begin, end),
                               trace.slice(right, trace[b].rank() > 1 ? -2 : -1, begin, end)});
    total = plus(trace, trace.cast(piece, DType::Int64), total);
  }
  return total;
}

Term dequantized_sums(Trace& trace, Term sums, Term a_scale, Term b_scale, Term bias) {
  const Term scale = trace.apply("Mul", {a_scale, b_scale});
  require_broadcast("the scales", trace.shape(scale), trace.shape(sums));
  return plus_bias(trace, trace.apply("Mul", {trace.cast(sums, trace.dtype(scale)), scale}), bias);
}

Term requantized(Trace& trace, Term sums, Term multiplier, Term zero_point) {
  require_broadcast("the scales", trace.shape(multiplier), trace.shape(sums));
  const auto wide = [&](Term x) { return trace.cast(x, DType::Float64); };
  const Term level = plus(trace, trace.apply("Mul", {wide(sums), wide(multiplier)}),
                          wide(per_tensor(trace, "the output's zero point", zero_point)));
  const double least = trace.dtype(zero_point) == DType::Int8 ? INT8_MIN : 0;
  const Term saturated =
      trace.apply("Clip", {trace.apply("Round", {level}), trace.scalar(least, level),
                           trace.scalar(least + UINT8_MAX, level)});
  return trace.cast(saturated, trace.dtype(zero_point));
}

}  // namespace nn

void add_integer_layer_ops(OpList& list) {
  list.add<ConvInteger>("ConvInteger", {2, 4});
  list.add<QLinearConv>("QLinearConv", {8, 9});
  list.add<MatMulInteger>("MatMulInteger", {2, 4});
  list.add<QLinearMatMul>("QLinearMatMul", {8, 8});
}

}  // namespace plumb
