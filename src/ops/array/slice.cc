#include "ops/array/slice.h"

#include <numeric>

#include "ops/array/family.h"
#include "ops/array/strided.h"
#include "support/error.h"

namespace plumb {
namespace {

/// Python's `[start:end:step]` on an axis of that size.
AxisSlice slice_of(int64_t size, int64_t start, int64_t end, int64_t step) {
  if (step == 0) {
    fail(ErrorKind::Malformed, "a step is 0; it must be positive or negative");
  }
  step = std::clamp(step, -kMaxElements, kMaxElements);
  const int64_t lowest = step > 0 ? 0 : -1;
  const auto place = [&](int64_t index) {
    return std::clamp(index < 0 ? index + size : index, lowest, lowest + size);
  };
  const int64_t distance = step > 0 ? place(end) - place(start) : place(start) - place(end);
  if (distance <= 0) {
    return {};
  }
  const int64_t length = (distance - 1) / std::abs(step) + 1;
  return {place(start), length > 1 ? step : 1, length};
}

}  // namespace

SliceOp::SliceOp(OpReader& reader)
    : PlainOp(reader.spec()),
      starts_(reader, {"starts", 1, 10, true}),
      ends_(reader, {"ends", 2, 10, true}),
      axes_(reader, {"axes", 3, 10}),
      steps_(reader, {"steps", 4, 10}) {}

template <typename List>
PerAxis<AxisSlice> SliceOp::resolve(const Shape& shape, List inputs) const {
  const Tensor& starts = starts_.in(inputs);
  const Tensor& ends = ends_.in(inputs);
  const Tensor& steps = steps_.in(inputs);
  if (ends.size() != starts.size() || (steps && steps.size() != starts.size())) {
    fail(ErrorKind::BadShape, "'starts' has length {}, so 'ends' and 'steps' must have that too",
         starts.size());
  }
  const PerAxis<size_t> axes =
      resolve_axes(axes_.in(inputs), static_cast<size_t>(starts.size()), shape.size());
  PerAxis<AxisSlice> slices;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    slices[axis].length = shape[axis];
  }
  for (int64_t i = 0; i < starts.size(); ++i) {
    const size_t axis = axes[static_cast<size_t>(i)];
    slices[axis] = slice_of(shape[axis], integer_at(starts, i), integer_at(ends, i),
                            steps ? integer_at(steps, i) : 1);
  }
  return slices;
}

std::vector<AxisSlice> SliceOp::slices(Operands inputs) const {
  const PerAxis<AxisSlice> all = resolve(inputs[0].shape, inputs);
  return {all.begin(), all.begin() + inputs[0].rank()};
}

std::vector<DType> SliceOp::output_types(InputTypes inputs) const {
  for (const IntegerList* list : {&starts_, &ends_, &axes_, &steps_}) {
    list->check(inputs);
  }
  return {inputs[0]};
}

std::vector<Shape> SliceOp::output_shapes(Operands inputs) const {
  Shape shape;
  for (const AxisSlice& slice : slices(inputs)) {
    shape.push_back(slice.length);
  }
  return {shape};
}

void SliceOp::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& shape = inputs[0].shape();
  const PerAxis<AxisSlice> all = resolve(shape, inputs);
  const PerAxis<int64_t> strides = dense_strides(shape);
  StridedView view;
  int64_t start = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    view.nest(all[axis].length, all[axis].step * strides[axis]);
    start += all[axis].start * strides[axis];
  }
  copy_view(inputs[0], view, start, outputs[0]);
}

SplitOp::SplitOp(OpReader& reader)
    : PlainOp(reader.spec()),
      axis_(reader.get<int64_t>("axis", 0)),
      sizes_(reader, {"split", 1, 13}) {
  const auto count = static_cast<int64_t>(output_count());
  if (const auto stated = reader.get("num_outputs", count); stated != count) {
    fail(ErrorKind::Malformed, "attribute 'num_outputs' is {}, but the node has {}", stated, count);
  }
}

std::vector<int64_t> SplitOp::even_sizes(const Shape& shape) const {
  const auto count = static_cast<int64_t>(output_count());
  int64_t remaining = shape[axis(shape.size())];
  if (remaining % count != 0 && spec().opset < 18) {
    fail(ErrorKind::BadShape, "axis {} of shape {} does not split into {} equal parts",
         axis(shape.size()), to_string(shape), count);
  }
  const int64_t part = (remaining + count - 1) / count;
  std::vector<int64_t> parts(output_count());
  for (int64_t& size : parts) {
    size = std::min(part, remaining);
    remaining -= size;
  }
  return parts;
}

std::vector<int64_t> SplitOp::sizes(Operands inputs) const {
  const Shape& shape = inputs[0].shape;
  if (sizes_.in(inputs).size() == 0) {
    return even_sizes(shape);
  }
  std::vector<int64_t> parts = sizes_.in(inputs).to_int64s();
  const int64_t whole = shape[axis(shape.size())];
  const auto fits_whole = [&](int64_t size) { return size >= 0 && size <= whole; };
  if (parts.size() != output_count() || !std::all_of(parts.begin(), parts.end(), fits_whole) ||
      std::accumulate(parts.begin(), parts.end(), int64_t{0}) != whole) {
    fail(ErrorKind::BadShape, "axis {} of shape {} does not split into {} parts of sizes {}",
         axis(shape.size()), to_string(shape), output_count(), bracketed(parts));
  }
  return parts;
}

std::vector<DType> SplitOp::output_types(InputTypes inputs) const {
  sizes_.check(inputs);
  return PlainOp::output_types(inputs);
}

std::vector<Shape> SplitOp::output_shapes(Operands inputs) const {
  std::vector<Shape> shapes;
  for (const int64_t size : sizes(inputs)) {
    shapes.push_back(inputs[0].shape);
    shapes.back()[axis(inputs[0].rank())] = size;
  }
  return shapes;
}

void SplitOp::evaluate(Inputs inputs, Outputs outputs) const {
  const size_t split_axis = axis(inputs[0].rank());
  const AroundAxis whole(inputs[0].shape(), split_axis);
  int64_t start = 0;
  for (Tensor& part : outputs) {
    const int64_t run = part.shape()[split_axis] * whole.inner;
    StridedView view;
    view.nest(whole.outer, whole.length * whole.inner);
    view.nest(run, 1);
    copy_view(inputs[0], view, start, part);
    start += run;
  }
}

ConcatOp::ConcatOp(OpReader& reader)
    : PlainOp(reader.spec()), axis_(reader.require<int64_t>("axis")) {}

std::vector<DType> ConcatOp::output_types(InputTypes inputs) const {
  require_one_type(inputs);
  return {inputs[0]};
}

std::vector<Shape> ConcatOp::output_shapes(Operands inputs) const {
  const size_t joined = axis(inputs[0].rank());
  Shape shape = inputs[0].shape;
  int64_t total = 0;
  for (const Operand& input : inputs) {
    if (input.rank() == shape.size()) {
      shape[joined] = input.shape[joined];
    }
    if (input.shape != shape) {
      fail(ErrorKind::BadShape,
           "shapes {} and {} cannot be joined on axis {}: they must agree on every other axis",
           to_string(inputs[0].shape), to_string(input.shape), joined);
    }
    total += shape[joined];
  }
  shape[joined] = total;
  return {shape};
}

void ConcatOp::evaluate(Inputs inputs, Outputs outputs) const {
  const size_t joined = axis(outputs[0].rank());
  const AroundAxis whole(outputs[0].shape(), joined);
  int64_t start = 0;
  for (const Tensor& part : inputs) {
    const ElementCopier copier(part, outputs[0]);
    const int64_t run = part.shape()[joined] * whole.inner;
    for (int64_t row = 0; row * run < part.size(); ++row) {
      copier.copy(row * run, row * whole.length * whole.inner + start, run);
    }
    start += run;
  }
}

void add_slice_ops(OpList& list) {
  list.add<SliceOp>("Slice", {1, 5});
  list.add<SplitOp>("Split", {1, 2, Arity::kMany});
  list.add<ConcatOp>("Concat", {1, Arity::kMany});
}

}  // namespace plumb
