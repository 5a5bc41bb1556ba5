// Operators that make a tensor from attributes, shapes or a few numbers.

#include <cmath>

#include "ops/array/family.h"
#include "ops/array/strided.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

Tensor read_constant(OpReader& reader) {
  Tensors values;
  if (const auto tensor = reader.find<Tensor>("value")) {
    values.push_back(*tensor);
  }
  if (const auto real = reader.find<float>("value_float")) {
    values.push_back(Tensor::scalar(*real));
  }
  if (const auto reals = reader.find<std::vector<float>>("value_floats")) {
    values.push_back(Tensor::vector(*reals));
  }
  if (const auto integer = reader.find<int64_t>("value_int")) {
    values.push_back(Tensor::scalar(*integer));
  }
  if (const auto integers = reader.find<std::vector<int64_t>>("value_ints")) {
    values.push_back(Tensor::vector(*integers));
  }
  reader.require_all_read();
  if (values.size() != 1) {
    fail(ErrorKind::Malformed, "it has {} values, but must have exactly one", values.size());
  }
  return values.front();
}

class Constant final : public PlainOp {
 public:
  explicit Constant(OpReader& reader) : PlainOp(reader.spec()), value_(read_constant(reader)) {}

  std::vector<DType> output_types(InputTypes /*inputs*/) const override { return {value_.dtype()}; }
  std::vector<Shape> output_shapes(Operands /*inputs*/) const override { return {value_.shape()}; }

  void evaluate(Inputs /*inputs*/, Outputs outputs) const override {
    convert_elements(value_, outputs[0]);
  }

 private:
  Tensor value_;
};

class ConstantOfShape final : public PlainOp {
 public:
  explicit ConstantOfShape(OpReader& reader)
      : PlainOp(reader.spec()), value_(reader.get("value", Tensor::scalar(0.0F))) {
    if (value_.size() != 1) {
      fail(ErrorKind::Malformed, "attribute 'value' must hold one element, but has shape {}",
           to_string(value_.shape()));
    }
  }

  Traits traits() const override { return {.shape_inputs = {0}}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_class(inputs, 0, TypeClass::Index);
    return {value_.dtype()};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    return {inputs[0].value.to_int64s()};
  }

  void evaluate(Inputs /*inputs*/, Outputs outputs) const override {
    fill(outputs[0], 0, outputs[0].size(), value_.converted(outputs[0].dtype()));
  }

 private:
  Tensor value_;
};

/// The length of a range of integers, exact however far apart its ends are.
double integer_range_length(int64_t start, int64_t limit, int64_t delta) {
  if (delta > 0 ? start >= limit : start <= limit) {
    return 0;
  }
  const auto distance = [](int64_t a, int64_t b) {
    return static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
  };
  const uint64_t steps = (distance(start, limit) - 1) / distance(delta, 0);
  return static_cast<double>(steps) + 1;
}

class Range final : public PlainOp {
 public:
  explicit Range(OpReader& reader) : PlainOp(reader.spec()) {
    reader.ignore("stash_type");  // Elements are computed in double, the widest it can ask for.
  }

  Traits traits() const override {
    return {.shape_inputs = {0, 1, 2}, .float32_only = spec().opset < 27};
  }

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_class(inputs, 0, TypeClass::Number);
    require_one_type(inputs);
    return {inputs[0]};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    require_single(inputs[0], "start");
    require_single(inputs[1], "limit");
    require_single(inputs[2], "delta");
    const double start = inputs[0].value.to_double();
    const double limit = inputs[1].value.to_double();
    const double delta = inputs[2].value.to_double();
    double length = std::ceil((limit - start) / delta);
    if (delta != 0 && is_integer(inputs[0].dtype)) {
      length = integer_range_length(inputs[0].value.to_int64(), inputs[1].value.to_int64(),
                                    inputs[2].value.to_int64());
    }
    if (delta == 0 || std::isnan(length) || length > static_cast<double>(kMaxElements)) {
      fail(ErrorKind::BadShape, "a range from {} to {} in steps of {} does not end within {} steps",
           readable(start), readable(limit), readable(delta), with_commas(kMaxElements));
    }
    return {Shape{static_cast<int64_t>(std::max(length, 0.0))}};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    dispatch_number(outputs[0].dtype(), [&]<typename T>(T /*type*/) {
      using Wide = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
      const auto start = static_cast<Wide>(+inputs[0].values<T>()[0]);
      const auto delta = static_cast<Wide>(+inputs[2].values<T>()[0]);
      Wide steps = 0;
      for (T& element : outputs[0].mutable_values<T>()) {
        element = static_cast<T>(start + steps * delta);
        steps += 1;
      }
    });
  }
};

class EyeLike final : public PlainOp {
 public:
  explicit EyeLike(OpReader& reader)
      : PlainOp(reader.spec()),
        diagonal_(std::clamp(reader.get<int64_t>("k", 0), -kMaxElements, kMaxElements)) {
    if (const auto code = reader.find<int64_t>("dtype")) {
      dtype_ = dtype_from_onnx(*code);
    }
  }

  Traits traits() const override { return {.role = Role::ReadsShape}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    return {dtype_.value_or(inputs[0])};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    if (inputs[0].rank() != 2) {
      fail(ErrorKind::BadShape, "expected a matrix, found a tensor of shape {}",
           to_string(inputs[0].shape));
    }
    return {inputs[0].shape};
  }

  void evaluate(Inputs /*inputs*/, Outputs outputs) const override {
    Tensor& eye = outputs[0];
    const Tensor one = Tensor::scalar(1.0).converted(eye.dtype());
    const int64_t columns = eye.shape()[1];
    const int64_t end = std::min(eye.shape()[0], columns - diagonal_);
    fill(eye, 0, eye.size());
    for (int64_t row = std::max<int64_t>(0, -diagonal_); row < end; ++row) {
      fill(eye, row * columns + row + diagonal_, 1, one);
    }
  }

 private:
  int64_t diagonal_;
  std::optional<DType> dtype_;
};

class ShapeOf final : public PlainOp {
 public:
  explicit ShapeOf(OpReader& reader)
      : PlainOp(reader.spec()),
        start_(reader.get<int64_t>("start", 0)),
        end_(reader.get<int64_t>("end", kMaxRank)) {}

  Traits traits() const override { return {.role = Role::ReadsShape}; }
  std::vector<DType> output_types(InputTypes /*inputs*/) const override { return {DType::Int64}; }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    return {Shape{std::ssize(part_of(inputs[0].shape))}};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    const std::span<const int64_t> sizes = part_of(inputs[0].shape());
    std::copy(sizes.begin(), sizes.end(), outputs[0].mutable_values<int64_t>().begin());
  }

 private:
  std::span<const int64_t> part_of(const Shape& shape) const {
    const int64_t rank = std::ssize(shape);
    const auto place = [&](int64_t axis) {
      return shape.begin() + std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    return {place(start_), std::max(place(start_), place(end_))};
  }

  int64_t start_;
  int64_t end_;
};

class Size final : public PlainOp {
 public:
  explicit Size(OpReader& reader) : PlainOp(reader.spec()) {}

  Traits traits() const override { return {.role = Role::ReadsShape}; }
  std::vector<DType> output_types(InputTypes /*inputs*/) const override { return {DType::Int64}; }
  std::vector<Shape> output_shapes(Operands /*inputs*/) const override { return {Shape{}}; }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    outputs[0].mutable_values<int64_t>()[0] = inputs[0].size();
  }
};

/// There are no optional types here, so the answer is whether the input was given.
class OptionalHasElement final : public PlainOp {
 public:
  explicit OptionalHasElement(OpReader& reader) : PlainOp(reader.spec()) {}

  Traits traits() const override { return {.role = Role::ReadsShape}; }
  std::vector<DType> output_types(InputTypes /*inputs*/) const override { return {DType::Bool}; }
  std::vector<Shape> output_shapes(Operands /*inputs*/) const override { return {Shape{}}; }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    outputs[0].mutable_values<bool>()[0] = static_cast<bool>(inputs[0]);
  }
};

}  // namespace

void add_generating_ops(OpList& list) {
  list.add<Constant>("Constant", {0, 0});
  list.add<ConstantOfShape>("ConstantOfShape");
  list.add<Range>("Range", {3, 3});
  list.add<EyeLike>("EyeLike");
  list.add<ShapeOf>("Shape");
  list.add<Size>("Size");
  list.add<OptionalHasElement>("OptionalHasElement", {0, 1});
}

}  // namespace plumb
