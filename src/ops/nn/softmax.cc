#include "ops/nn/softmax.h"

#include <cmath>

#include "ops/nn/family.h"
#include "ops/nn/layer_rules.h"
#include "ops/registry.h"
#include "ops/sum.h"

namespace plumb {
namespace {

/// Calls `action(x, y)` with the start of each row of the input and of the output.
template <typename Action>
void for_each_row(const SoftmaxRows& rows, const Tensor& input, Tensor& output, Action action) {
  if (output.size() == 0) {
    return;
  }
  dispatch_float(output.dtype(), [&]<typename T>(T /*type*/) {
    for (int64_t outer = 0; outer < rows.outer; ++outer) {
      for (int64_t inner = 0; inner < rows.inner; ++inner) {
        const int64_t start = outer * rows.length * rows.inner + inner;
        action(&input.values<T>()[start], &output.mutable_values<T>()[start]);
      }
    }
  });
}

/// The offset of a row's first NaN, or else of its first greatest value.
template <typename T>
int64_t find_greatest(const T* row, const SoftmaxRows& rows) {
  int64_t best = 0;
  for (int64_t i = 0; i < rows.length * rows.inner; i += rows.inner) {
    if (std::isnan(row[i])) {
      return i;
    }
    best = row[i] > row[best] ? i : best;
  }
  return best;
}

/// One at each row's first greatest value, and zero elsewhere.
class Hardmax final : public PlainOp {
 public:
  explicit Hardmax(OpReader& reader) : PlainOp(reader.spec()), axis_(reader) {}

  Traits traits() const override { return {.role = Role::Selects}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    return {nn::shared_float_type(inputs, {0})};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    axis_.rows(inputs[0].shape);
    return {inputs[0].shape};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    const SoftmaxRows rows = axis_.rows(inputs[0].shape());
    for_each_row(rows, inputs[0], outputs[0], [&]<typename T>(const T* x, T* y) {
      const int64_t best = find_greatest(x, rows);
      for (int64_t i = 0; i < rows.length * rows.inner; i += rows.inner) {
        y[i] = i == best ? 1 : 0;
      }
    });
  }

 private:
  SoftmaxAxis axis_;
};

}  // namespace

SoftmaxAxis::SoftmaxAxis(OpReader& reader)
    : spans_the_rest_(reader.opset() < 13),
      axis_(reader.get<int64_t>("axis", spans_the_rest_ ? 1 : -1)) {}

std::vector<size_t> SoftmaxRows::axes_in(const Shape& shape) const {
  std::vector<size_t> axes;
  int64_t outside = 1;
  for (size_t axis = 0; axis < shape.size(); outside *= shape[axis++]) {
    if (outside >= outer && outside < outer * length) {
      axes.push_back(axis);
    }
  }
  return axes;
}

SoftmaxRows SoftmaxAxis::rows(const Shape& shape) const {
  const size_t axis = resolve_axis(axis_, shape.size());
  const int64_t outer = element_count(nn::axes_before(shape, axis));
  const int64_t inner = element_count(nn::axes_from(shape, axis + 1));
  return spans_the_rest_ ? SoftmaxRows{outer, shape[axis] * inner, 1}
                         : SoftmaxRows{outer, shape[axis], inner};
}

SoftmaxOrLog::SoftmaxOrLog(OpReader& reader) : PlainOp(reader.spec()), axis_(reader) {}

std::vector<DType> SoftmaxOrLog::output_types(InputTypes inputs) const {
  return {nn::shared_float_type(inputs, {0})};
}

std::vector<Shape> SoftmaxOrLog::output_shapes(Operands inputs) const {
  rows(inputs[0].shape);
  return {inputs[0].shape};
}

void SoftmaxOrLog::evaluate(Inputs inputs, Outputs outputs) const {
  const SoftmaxRows layout = rows(inputs[0].shape());
  const bool is_log = takes_log();
  const int64_t end = layout.length * layout.inner;
  for_each_row(layout, inputs[0], outputs[0], [&]<typename T>(const T* x, T* y) {
    const double greatest = x[find_greatest(x, layout)];
    Sum<T> sum(*this);
    for (int64_t i = 0; i < end; i += layout.inner) {
      sum.add(std::exp(x[i] - greatest));
    }
    const double log = std::log(sum.wide());
    for (int64_t i = 0; i < end; i += layout.inner) {
      y[i] =
          static_cast<T>(is_log ? x[i] - greatest - log : std::exp(x[i] - greatest) / sum.wide());
    }
  });
}

void add_softmax_ops(OpList& list) {
  list.add<Softmax>("Softmax");
  list.add<SoftmaxOrLog>("LogSoftmax");
  list.add<Hardmax>("Hardmax");
}

}  // namespace plumb
