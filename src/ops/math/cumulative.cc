// Running sums and products, and the determinant.

#include <cmath>

#include "ops/array/arguments.h"
#include "ops/math/family.h"
#include "ops/sum.h"
#include "support/error.h"

namespace plumb {
namespace {

/// CumSum and CumProd.
class Cumulative final : public PlainOp {
 public:
  explicit Cumulative(OpReader& reader)
      : PlainOp(reader.spec()),
        multiplies_(is("CumProd")),
        is_exclusive_(reader.flag("exclusive")),
        is_reversed_(reader.flag("reverse")) {}

  Traits traits() const override { return {.float32_only = spec().opset < 14}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_class(inputs, 0, TypeClass::Number);
    require_class(inputs, 1, TypeClass::Index);
    return {inputs[0]};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    require_single(inputs[1], "axis");
    return {inputs[0].shape};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    const Tensor& x = inputs[0];
    const AroundAxis around(x.shape(), resolve_axis(integer_at(inputs[1], 0), x.rank()));
    dispatch_number(x.dtype(), [&]<typename T>(T /*type*/) {
      for (int64_t line = 0; line < around.line_count(); ++line) {
        const int64_t start = around.line_start(line);
        accumulate(x.values<T>().data() + start, around,
                   outputs[0].mutable_values<T>().data() + start);
      }
    });
  }

 private:
  template <typename T>
  void accumulate(const T* x, const AroundAxis& around, T* y) const {
    using Wide = typename Sum<T>::Wide;
    Sum<T> sum(*this);
    Wide product = 1;
    const auto total = [&] { return static_cast<T>(multiplies_ ? product : sum.wide()); };
    for (int64_t i = 0; i < around.length; ++i) {
      const int64_t at = (is_reversed_ ? around.length - 1 - i : i) * around.inner;
      const T before = total();
      if (multiplies_) {
        product *= static_cast<Wide>(+x[at]);
      } else {
        sum.add(static_cast<Wide>(+x[at]));
      }
      y[at] = is_exclusive_ ? before : total();
    }
  }

  bool multiplies_;
  bool is_exclusive_;
  bool is_reversed_;
};

/// By Gaussian elimination with partial pivoting, which overwrites the matrix.
double determinant(double* matrix, int64_t size) {
  const auto row = [&](int64_t index) { return matrix + index * size; };
  double product = 1;
  for (int64_t step = 0; step < size; ++step) {
    int64_t pivot = step;
    for (int64_t i = step + 1; i < size; ++i) {
      if (std::abs(row(i)[step]) > std::abs(row(pivot)[step]) || std::isnan(row(i)[step])) {
        pivot = i;
      }
    }
    if (pivot != step) {
      std::swap_ranges(row(step), row(step + 1), row(pivot));
      product = -product;
    }
    product *= row(step)[step];
    for (int64_t i = step + 1; i < size && row(step)[step] != 0; ++i) {
      const double factor = row(i)[step] / row(step)[step];
      for (int64_t column = step + 1; column < size; ++column) {
        row(i)[column] -= factor * row(step)[column];
      }
    }
  }
  return product;
}

class Det final : public PlainOp {
 public:
  explicit Det(OpReader& reader) : PlainOp(reader.spec()) {}

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_class(inputs, 0, TypeClass::Float);
    return {inputs[0]};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    const Shape& shape = inputs[0].shape;
    if (shape.size() < 2 || shape.back() != shape[shape.size() - 2]) {
      fail(ErrorKind::BadShape, "expected square matrices, found a tensor of shape {}",
           to_string(shape));
    }
    return {Shape(shape.begin(), shape.end() - 2)};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    const int64_t size = inputs[0].shape().back();
    std::vector<double> matrices = inputs[0].to_doubles();
    std::vector<double> results;
    for (int64_t i = 0; i < outputs[0].size(); ++i) {
      results.push_back(determinant(matrices.data() + i * size * size, size));
    }
    convert_elements(Tensor::vector(results), outputs[0]);
  }
};

}  // namespace

void add_cumulative_ops(OpList& list) {
  list.add<Cumulative>("CumSum", {2, 2});
  list.add<Cumulative>("CumProd", {2, 2});
  list.add<Det>("Det");
}

}  // namespace plumb
