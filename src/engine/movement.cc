// Operators that only move elements. Most of them change nothing but a view.

#include "engine/lowering.h"
#include "ops/array/gather.h"
#include "ops/array/pad.h"
#include "ops/array/reshape.h"
#include "ops/array/slice.h"
#include "ops/array/transpose.h"
#include "ops/quantized/quantize.h"

namespace plumb {
namespace {

View sliced(View view, const std::vector<AxisSlice>& slices) {
  for (size_t axis = 0; axis < slices.size(); ++axis) {
    view = view.sliced(axis, slices[axis].start, slices[axis].length, slices[axis].step);
  }
  return view;
}

/// Nothing unless there is one known index. One that is out of range is left for the plain
/// operator to report.
std::optional<View> gathered(const View& view, size_t axis, const Operand& indices,
                             const Shape& shape) {
  if (!indices.value || indices.value.size() != 1) {
    return std::nullopt;
  }
  const int64_t index = indices.value.to_int64();
  const int64_t length = view.shape[axis];
  if (index < -length || index >= length) {
    return std::nullopt;
  }
  return view.sliced(axis, index < 0 ? index + length : index, 1).reshaped(shape);
}

std::optional<View> view_for(Lowering& lowering, const Trace::Step& step) {
  const Operand& input = lowering.trace[step.inputs[0]];
  const Operand& result = lowering.trace[step.outputs[0]];
  const View view = lowering.view(step.inputs[0]);
  if (op_of<ReshapingOp>(step) != nullptr) {
    return lowering.builder.reshaped(view, result.shape);
  }
  if (const auto* transpose = op_of<TransposeOp>(step)) {
    return view.permuted(transpose->permutation(view.rank()));
  }
  if (const auto* slice = op_of<SliceOp>(step)) {
    return sliced(view, slice->slices(lowering.operands(step)));
  }
  if (const auto* gather = op_of<GatherOp>(step)) {
    return gathered(view, gather->axis(view.rank()), lowering.trace[step.inputs[1]], result.shape);
  }
  if (step.op->is("Expand")) {
    return view.broadcast_to(result.shape);
  }
  if (step.op->is("Cast") &&
      (result.dtype == input.dtype || result.dtype == carrier_of(input.dtype))) {
    return view;
  }
  return std::nullopt;
}

View largest_computed_input(Lowering& lowering, const Trace::Step& step) {
  View largest;
  for (const Term input : step.inputs) {
    const View part = lowering.view(input);
    if (!lowering.builder.is_constant(part) && (!largest || part.size() > largest.size())) {
      largest = part;
    }
  }
  return largest;
}

}  // namespace

bool lower_to_view(Lowering& lowering, const Trace::Step& step) {
  if (const auto* split = op_of<SplitOp>(step)) {
    const View whole = lowering.view(step.inputs[0]);
    const size_t axis = split->axis(whole.rank());
    int64_t start = 0;
    for (const Term part : step.outputs) {
      const int64_t length = lowering.trace.shape(part)[axis];
      lowering.define(part, whole.sliced(axis, start, length));
      start += length;
    }
    return true;
  }
  const std::optional<View> view = view_for(lowering, step);
  if (view) {
    lowering.define(step.outputs[0], *view);
  }
  return view.has_value();
}

bool lower_concat(Lowering& lowering, const Trace::Step& step) {
  const auto* concat = op_of<ConcatOp>(step);
  if (concat == nullptr) {
    return false;
  }
  PlanBuilder& builder = lowering.builder;
  View result = lowering.concat_places.buffer_of(step.outputs[0]);
  if (!result) {
    const Operand& whole = lowering.trace[step.outputs[0]];
    result =
        builder.allocate(whole.dtype, whole.shape, largest_computed_input(lowering, step).order());
  }
  const size_t axis = concat->axis(result.rank());
  int64_t start = 0;
  for (const Term input : step.inputs) {
    const View part = lowering.view(input);
    const View place = result.sliced(axis, start, part.shape[axis]);
    const bool may_move = lowering.may_share_buffers && part.dtype == DType::Float32;
    if (part != place && !(may_move && builder.move_into(part, place))) {
      builder.copy(part, place);
    }
    start += part.shape[axis];
  }
  lowering.define(step.outputs[0], result);
  return true;
}

bool lower_pad(Lowering& lowering, const Trace::Step& step) {
  const auto* pad = op_of<PadOp>(step);
  if (pad == nullptr || pad->mode() != PadMode::Constant) {
    return false;
  }
  const std::vector<Operand> operands = lowering.operands(step);
  const std::optional<double> value = pad->value(operands);
  View kept = lowering.view(step.inputs[0]);
  if (!value || (carrier_of(kept.dtype) != DType::Float32 && !is_level_type(kept.dtype))) {
    return false;
  }
  Shape before;
  const std::vector<AxisPads> pads = pad->pads(operands);
  for (size_t axis = 0; axis < pads.size(); ++axis) {
    const int64_t start = std::max<int64_t>(-pads[axis].before, 0);
    const int64_t length = kept.shape[axis] - start + std::min<int64_t>(pads[axis].after, 0);
    if (length <= 0) {
      return false;
    }
    kept = kept.sliced(axis, start, length);
    before.push_back(std::max<int64_t>(pads[axis].before, 0));
  }
  const Operand& result = lowering.trace[step.outputs[0]];
  const View padded = lowering.builder.allocate(result.dtype, result.shape, kept.order());
  lowering.builder.copy_with_border(kept, padded, before,
                                    round_to(result.dtype, static_cast<float>(*value)));
  lowering.define(step.outputs[0], padded);
  return true;
}

}  // namespace plumb
