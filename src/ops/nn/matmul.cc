#include "ops/nn/matmul.h"

#include <cmath>

#include "ops/nn/family.h"
#include "ops/nn/layer_rules.h"
#include "ops/nn/layer_terms.h"
#include "ops/registry.h"
#include "ops/sum.h"
#include "ops/trace.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

template <typename T>
void multiply(const Op& op, const Tensor& left, const Tensor& right, Tensor& output) {
  const MatMulSizes sizes = MatMul::sizes(left.shape(), right.shape());
  const std::vector<int64_t> a_matrices = sizes.a_matrices();
  const std::vector<int64_t> b_matrices = sizes.b_matrices();
  T* y = output.mutable_values<T>().data();
  std::vector<Sum<T>> sums;
  for (size_t matrix = 0; matrix < a_matrices.size(); ++matrix) {
    const T* a = left.values<T>().data() + a_matrices[matrix] * sizes.m * sizes.k;
    const T* b = right.values<T>().data() + b_matrices[matrix] * sizes.k * sizes.n;
    for (int64_t row = 0; row < sizes.m; ++row) {
      sums.assign(sizes.n, Sum<T>(op));
      for (int64_t i = 0; i < sizes.k; ++i) {
        for (int64_t column = 0; column < sizes.n; ++column) {
          sums[column].add_product(a[row * sizes.k + i], b[i * sizes.n + column]);
        }
      }
      for (const Sum<T>& sum : sums) {
        *y++ = sum.value();
      }
    }
  }
}

/// alpha * A * B + beta * C.
class Gemm final : public CompositeOp {
 public:
  explicit Gemm(OpReader& reader)
      : CompositeOp(reader.spec()),
        alpha_(reader.get("alpha", 1.0F)),
        beta_(reader.get("beta", 1.0F)),
        transposes_a_(reader.flag("transA")),
        transposes_b_(reader.flag("transB")) {}

  Traits traits() const override {
    return {.layer = LayerTraits{.weight_channel_axis = transposes_b_ ? 0 : 1}};
  }

  std::vector<DType> output_types(InputTypes inputs) const override {
    const DType type = nn::shared_type(inputs, {0, 1, 2});
    if (!is_float(type) && (std::trunc(alpha_) != alpha_ || std::trunc(beta_) != beta_)) {
      fail(ErrorKind::Unsupported, "alpha is {} and beta {}, but on {} both must be whole numbers",
           alpha_, beta_, name_of(type));
    }
    return {type};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    nn::require_rank("the first input", trace.shape(inputs[0]), 2);
    nn::require_rank("the second input", trace.shape(inputs[1]), 2);
    const Term a = transposes_a_ ? trace.transpose(inputs[0], {1, 0}) : inputs[0];
    const Term b = transposes_b_ ? trace.transpose(inputs[1], {1, 0}) : inputs[1];
    const Term product = nn::scaled(trace, trace.apply("MatMul", {a, b}), alpha_);
    if (!inputs[2] || beta_ == 0) {
      return {product};
    }
    nn::require_broadcast("the bias", trace.shape(inputs[2]), trace.shape(product));
    return {trace.apply("Add", {product, nn::scaled(trace, inputs[2], beta_)})};
  }

 private:
  float alpha_;
  float beta_;
  bool transposes_a_;
  bool transposes_b_;
};

}  // namespace

std::vector<int64_t> MatMulSizes::a_matrices() const {
  return nn::broadcast_offsets(a_batch, batch);
}

std::vector<int64_t> MatMulSizes::b_matrices() const {
  return nn::broadcast_offsets(b_batch, batch);
}

MatMul::MatMul(OpReader& reader) : PlainOp(reader.spec()) {}

MatMulSizes MatMul::sizes(const Shape& a, const Shape& b) {
  nn::require_least_rank("the first input", a, 1);
  nn::require_least_rank("the second input", b, 1);
  const Shape left = a.size() == 1 ? Shape{1, a[0]} : a;
  const Shape right = b.size() == 1 ? Shape{b[0], 1} : b;
  const int64_t rows = right[right.size() - 2];
  if (left.back() != rows) {
    fail(ErrorKind::BadShape, "cannot multiply {} by {}: the first has {}, but the second has {}",
         to_string(a), to_string(b), counted(left.back(), "column"), counted(rows, "row"));
  }
  const Shape a_batch = nn::axes_before(left, left.size() - 2);
  const Shape b_batch = nn::axes_before(right, right.size() - 2);
  const Shape batch = within(fmt::format("cannot multiply {} by {}", to_string(a), to_string(b)),
                             [&] { return broadcast(a_batch, b_batch); });
  return {.batch = batch,
          .a_batch = nn::with_rank(a_batch, batch.size()),
          .b_batch = nn::with_rank(b_batch, batch.size()),
          .m = left[left.size() - 2],
          .n = right.back(),
          .k = rows};
}

Traits MatMul::traits() const {
  return {.layer = LayerTraits{
              .weight_channel_axis = -1, .result_channel_axis = -1, .takes_bias = false}};
}

std::vector<DType> MatMul::output_types(InputTypes inputs) const {
  if (inputs[0] == DType::Bool) {
    fail(ErrorKind::Malformed, "input 1 is bool, but must hold numbers");
  }
  return {nn::shared_type(inputs, {0, 1})};
}

std::vector<Shape> MatMul::output_shapes(Operands inputs) const {
  const MatMulSizes product = sizes(inputs[0].shape, inputs[1].shape);
  Shape shape = product.batch;
  if (inputs[0].rank() > 1) {
    shape.push_back(product.m);
  }
  if (inputs[1].rank() > 1) {
    shape.push_back(product.n);
  }
  return {shape};
}

void MatMul::evaluate(Inputs inputs, Outputs outputs) const {
  Tensor& output = outputs[0];
  if (output.size() == 0) {
    return;
  }
  if (is_float(output.dtype())) {
    dispatch_float(output.dtype(), [&]<typename T>(T /*type*/) {
      multiply<T>(*this, inputs[0], inputs[1], output);
    });
    return;
  }
  // Sums wrap, so the low bits of an int64 product are right for every integer type.
  Tensor wide = Tensor::uninitialized(DType::Int64, output.shape());
  multiply<int64_t>(*this, inputs[0].converted(DType::Int64), inputs[1].converted(DType::Int64),
                    wide);
  convert_elements(wide, output);
}

int64_t MatMul::macs(Operands inputs) const {
  return element_count(output_shapes(inputs)[0]) * inputs[0].shape.back();
}

void add_matmul_ops(OpList& list) {
  list.add<MatMul>("MatMul", {2, 2});
  list.add<Gemm>("Gemm", {2, 3});
}

}  // namespace plumb
