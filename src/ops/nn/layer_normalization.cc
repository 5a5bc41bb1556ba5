#include "ops/nn/layer_normalization.h"

#include <cmath>

#include "ops/nn/family.h"
#include "ops/nn/layer_rules.h"
#include "ops/registry.h"
#include "ops/sum.h"
#include "support/error.h"

namespace plumb {
namespace {

/// A scale or bias, read as if it had the input's shape.
class RowParameter {
 public:
  RowParameter(const Tensor& tensor, const Shape& input, size_t axis)
      : values_(tensor.to_doubles()) {
    const Shape shape = nn::with_rank(tensor.shape(), input.size());
    rows_ = nn::broadcast_offsets(nn::axes_before(shape, axis), nn::axes_before(input, axis));
    columns_ = nn::broadcast_offsets(nn::axes_from(shape, axis), nn::axes_from(input, axis));
    row_size_ = element_count(nn::axes_from(shape, axis));
  }

  double at(int64_t row, int64_t column) const {
    return values_[rows_[row] * row_size_ + columns_[column]];
  }

 private:
  std::vector<double> values_;
  std::vector<int64_t> rows_;
  std::vector<int64_t> columns_;
  int64_t row_size_ = 0;
};

struct Moments {
  double mean;
  double variance;
};

template <typename T>
Moments moments_of(const Op& op, std::span<const T> row) {
  const auto count = static_cast<double>(row.size());
  Sum<T> total(op);
  for (const T value : row) {
    total.add(value);
  }
  const double mean = total.wide() / count;
  Sum<T> squares(op);
  for (const T value : row) {
    squares.add((value - mean) * (value - mean));
  }
  return {mean, squares.wide() / count};
}

}  // namespace

LayerNormalization::LayerNormalization(OpReader& reader)
    : PlainOp(reader.spec()),
      axis_(reader.get<int64_t>("axis", -1)),
      epsilon_(reader.get("epsilon", 1e-5F)),
      statistics_type_(dtype_from_onnx(reader.get<int64_t>("stash_type", 1))) {
  if (!is_float(statistics_type_)) {
    fail(ErrorKind::Malformed, "'stash_type' is {}, but must be a floating-point type",
         name_of(statistics_type_));
  }
}

std::vector<DType> LayerNormalization::output_types(InputTypes inputs) const {
  return {nn::shared_float_type(inputs, {0, 1, 2}), statistics_type_, statistics_type_};
}

std::vector<Shape> LayerNormalization::output_shapes(Operands inputs) const {
  const Shape& shape = inputs[0].shape;
  Shape statistics = nn::axes_before(shape, axis(shape.size()));
  statistics.resize(shape.size(), 1);
  nn::require_broadcast("the scale", inputs[1].shape, shape);
  nn::require_broadcast("the bias", inputs[2].shape, shape);
  return {shape, statistics, statistics};
}

void LayerNormalization::evaluate(Inputs inputs, Outputs outputs) const {
  if (outputs.back().size() == 0) {
    return;
  }
  const Shape& shape = inputs[0].shape();
  const size_t first = axis(shape.size());
  const int64_t rows = element_count(nn::axes_before(shape, first));
  const int64_t length = element_count(nn::axes_from(shape, first));
  const RowParameter scale(inputs[1], shape, first);
  const RowParameter bias(inputs[2] ? inputs[2] : Tensor::scalar(0.0), shape, first);
  std::vector<double> means(rows);
  std::vector<double> factors(rows);
  dispatch_float(outputs[0].dtype(), [&]<typename T>(T /*type*/) {
    T* y = outputs[0].mutable_values<T>().data();
    for (int64_t row = 0; row < rows; ++row) {
      const std::span<const T> x = inputs[0].values<T>().subspan(row * length, length);
      const Moments moments = moments_of(*this, x);
      means[row] = moments.mean;
      factors[row] = 1 / std::sqrt(moments.variance + epsilon_);
      for (int64_t i = 0; i < length; ++i) {
        const double standard = (x[i] - means[row]) * factors[row];
        *y++ = static_cast<T>(standard * scale.at(row, i) + bias.at(row, i));
      }
    }
  });
  for (size_t i = 1; i < outputs.size(); ++i) {
    convert_elements(Tensor::vector(i == 1 ? means : factors), outputs[i]);
  }
}

void add_layer_normalization_ops(OpList& list) {
  list.add<LayerNormalization>("LayerNormalization", {2, 3, 3});
}

}  // namespace plumb
