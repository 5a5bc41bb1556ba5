// Operators that keep, mark or move elements by a mask or by lengths.

#include "ops/array/family.h"
#include "ops/array/gather.h"
#include "ops/array/strided.h"
#include "ops/nn/layer_rules.h"
#include "ops/trace.h"
#include "support/error.h"

namespace plumb {
namespace {

/// The row-major positions of the elements that are not zero.
std::vector<int64_t> nonzero_positions(const Tensor& x) {
  const Tensor truths = x.converted(DType::Bool);
  std::vector<int64_t> positions;
  int64_t position = 0;
  for (const bool truth : truths.values<bool>()) {
    if (truth) {
      positions.push_back(position);
    }
    ++position;
  }
  return positions;
}

void require_one_per_item(const Operand& input, std::string_view name, int64_t batch) {
  if (input && input.shape != Shape{batch}) {
    fail(ErrorKind::BadShape, "'{}' has shape {}, but the batch calls for {}", name,
         to_string(input.shape), batch);
  }
}

class NonZero final : public DynamicOp {
 public:
  explicit NonZero(OpReader& reader) : DynamicOp(reader.spec()) {}

  Traits traits() const override { return {.role = Role::Selects}; }
  std::vector<DType> output_types(InputTypes /*inputs*/) const override { return {DType::Int64}; }

  Tensors run(Inputs inputs, BodyRunner& runner) const override {
    const Shape& shape = inputs[0].shape();
    const PerAxis<int64_t> strides = dense_strides(shape);
    const std::vector<int64_t> positions = nonzero_positions(inputs[0]);
    const Shape result_shape = {std::ssize(shape), std::ssize(positions)};
    require_within(runner.limits(), DType::Int64, result_shape);
    Tensor result = Tensor::uninitialized(DType::Int64, result_shape);
    auto coordinate = result.mutable_values<int64_t>().begin();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      for (const int64_t position : positions) {
        *coordinate++ = position / strides[axis] % shape[axis];
      }
    }
    return {result};
  }
};

class Compress final : public DynamicOp {
 public:
  explicit Compress(OpReader& reader)
      : DynamicOp(reader.spec()), axis_(reader.find<int64_t>("axis")) {}

  Traits traits() const override { return {.role = Role::Picks}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_class(inputs, 1, TypeClass::Bool);
    return {inputs[0]};
  }

  Tensors run(Inputs inputs, BodyRunner& /*runner*/) const override {
    if (inputs[1].rank() != 1) {
      fail(ErrorKind::BadShape, "the condition must be a vector, but has shape {}",
           to_string(inputs[1].shape()));
    }
    const Tensor x = axis_ ? inputs[0] : inputs[0].reshaped({inputs[0].size()});
    const size_t axis = resolve_axis(axis_.value_or(0), x.rank());
    return {take(x, axis, Tensor::vector(nonzero_positions(inputs[1])))};
  }

 private:
  std::optional<int64_t> axis_;
};

class Trilu final : public PlainOp {
 public:
  explicit Trilu(OpReader& reader)
      : PlainOp(reader.spec()), keeps_upper_(reader.flag("upper", true)) {}

  Traits traits() const override { return {.role = Role::Picks}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_class(inputs, 1, TypeClass::Index);
    return {inputs[0]};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    nn::require_least_rank("the input", inputs[0].shape, 2);
    require_single(inputs[1], "k");
    return {inputs[0].shape};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    Tensor& y = outputs[0];
    const int64_t rows = y.shape()[y.rank() - 2];
    const int64_t columns = y.shape().back();
    const int64_t diagonal = inputs[1] ? std::clamp(integer_at(inputs[1], 0), -rows, columns) : 0;
    copy_all(inputs[0], y);
    for (int64_t row = 0; row * columns < y.size(); ++row) {
      const int64_t edge =
          std::clamp<int64_t>(row % rows + diagonal + (keeps_upper_ ? 0 : 1), 0, columns);
      if (keeps_upper_) {
        fill(y, row * columns, edge);
      } else {
        fill(y, row * columns + edge, columns - edge);
      }
    }
  }

 private:
  bool keeps_upper_;
};

/// An index out of range marks nothing, where onnx.reference wraps it.
class OneHot final : public PlainOp {
 public:
  explicit OneHot(OpReader& reader)
      : PlainOp(reader.spec()), axis_(reader.get<int64_t>("axis", -1)) {}

  Traits traits() const override { return {.shape_inputs = {1}}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_class(inputs, 0, TypeClass::Number);
    require_class(inputs, 1, TypeClass::Number);
    return {inputs[2]};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    require_single(inputs[1], "depth");
    if (element_count(inputs[2].shape) != 2) {
      fail(ErrorKind::BadShape, "'values' must hold an off and an on value, but has shape {}",
           to_string(inputs[2].shape));
    }
    Shape shape = inputs[0].shape;
    const auto axis = static_cast<ptrdiff_t>(resolve_axis(axis_, shape.size() + 1));
    shape.insert(shape.begin() + axis, inputs[1].value.to_int64());
    return {shape};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    Tensor& y = outputs[0];
    const AroundAxis around(y.shape(), resolve_axis(axis_, y.rank()));
    const Tensor indices = inputs[0].converted(DType::Int64);
    const ElementCopier values(inputs[2], y);
    for (int64_t line = 0; line < around.line_count(); ++line) {
      const int64_t index = integer_at(indices, line);
      const int64_t hot = index < 0 ? index + around.length : index;
      const int64_t start = around.line_start(line);
      for (int64_t i = 0; i < around.length; ++i) {
        values.copy(i == hot ? 1 : 0, start + i * around.inner);
      }
    }
  }

 private:
  int64_t axis_;
};

class ReverseSequence final : public PlainOp {
 public:
  explicit ReverseSequence(OpReader& reader) : PlainOp(reader.spec()) {
    const auto batch_axis = reader.get<int64_t>("batch_axis", 1);
    const auto time_axis = reader.get<int64_t>("time_axis", 0);
    if (std::min(batch_axis, time_axis) != 0 || std::max(batch_axis, time_axis) != 1) {
      fail(ErrorKind::Malformed,
           "'batch_axis' is {} and 'time_axis' is {}, but one must be 0 and the other 1",
           batch_axis, time_axis);
    }
    time_axis_ = static_cast<size_t>(time_axis);
  }

  Traits traits() const override { return {.role = Role::Rearranges}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_class(inputs, 1, TypeClass::Index);
    return {inputs[0]};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    nn::require_least_rank("the input", inputs[0].shape, 2);
    require_one_per_item(inputs[1], "sequence_lens", inputs[0].shape[1 - time_axis_]);
    return {inputs[0].shape};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    const Shape& shape = inputs[0].shape();
    const PerAxis<int64_t> strides = dense_strides(shape);
    const ElementCopier copier(inputs[0], outputs[0]);
    copy_all(inputs[0], outputs[0]);
    for (int64_t item = 0; item < inputs[1].size(); ++item) {
      const int64_t length = integer_at(inputs[1], item);
      if (length < 0 || length > shape[time_axis_]) {
        fail(ErrorKind::BadShape, "a sequence of length {} does not fit axis {} of shape {}",
             length, time_axis_, to_string(shape));
      }
      const int64_t start = item * strides[1 - time_axis_];
      const int64_t step = strides[time_axis_];
      for (int64_t time = 0; time < length; ++time) {
        copier.copy(start + (length - 1 - time) * step, start + time * step, strides[1]);
      }
    }
  }

 private:
  size_t time_axis_ = 0;
};

/// Writes new steps into a cache, at a place of its own for each item of the batch.
class TensorScatter final : public PlainOp {
 public:
  explicit TensorScatter(OpReader& reader)
      : PlainOp(reader.spec()),
        axis_(reader.get<int64_t>("axis", -2)),
        wraps_(reader.choice<bool>("mode", {{"linear", false}, {"circular", true}})) {}

  Traits traits() const override { return {.role = Role::Picks}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_same_type(inputs, 0, 1);
    require_class(inputs, 2, TypeClass::Index);
    return {inputs[0]};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    const Shape& cache = inputs[0].shape;
    const size_t axis = resolve_axis(axis_, cache.size());
    Shape grown = inputs[1].shape;
    if (axis < grown.size()) {
      grown[axis] = std::max(grown[axis], cache[axis]);
    }
    if (axis == 0 || grown != cache) {
      fail(ErrorKind::BadShape,
           "an update of shape {} does not fit a cache of shape {} along axis {}: it may only be "
           "shorter on that axis, which cannot be the batch",
           to_string(inputs[1].shape), to_string(cache), axis);
    }
    require_one_per_item(inputs[2], "write_indices", cache[0]);
    return {cache};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    const Shape& shape = inputs[0].shape();
    const size_t axis = resolve_axis(axis_, shape.size());
    const AroundAxis cache(shape, axis);
    const int64_t steps = inputs[1].shape()[axis];
    const ElementCopier copier(inputs[1], outputs[0]);
    copy_all(inputs[0], outputs[0]);
    for (int64_t row = 0; row * steps * cache.inner < inputs[1].size(); ++row) {
      const int64_t start = inputs[2] ? integer_at(inputs[2], row / (cache.outer / shape[0])) : 0;
      if (!wraps_ && (start < 0 || start > cache.length - steps)) {
        fail(ErrorKind::BadShape, "{} steps from index {} do not fit axis {} of shape {}", steps,
             start, axis, to_string(shape));
      }
      for (int64_t step = 0; step < steps; ++step) {
        const int64_t place = (start % cache.length + cache.length + step) % cache.length;
        copier.copy((row * steps + step) * cache.inner, (row * cache.length + place) * cache.inner,
                    cache.inner);
      }
    }
  }

 private:
  int64_t axis_;
  bool wraps_;
};

}  // namespace

void add_masking_ops(OpList& list) {
  list.add<NonZero>("NonZero");
  list.add<Compress>("Compress", {2, 2});
  list.add<Trilu>("Trilu", {1, 2});
  list.add<OneHot>("OneHot", {3, 3});
  list.add<ReverseSequence>("ReverseSequence", {2, 2});
  list.add<TensorScatter>("TensorScatter", {2, 3});
}

}  // namespace plumb
