// Reductions, global pools, ArgMax, Softmax, LayerNormalization and Resize.
//
// A value may lie differently in an observed run than in a fused one. So that both give the same
// bits, the order in which a kernel sums is chosen from shapes alone, and never from strides.

#include <algorithm>

#include "engine/cpu/lower.h"
#include "kernels/along_axis.h"
#include "kernels/arg_extreme.h"
#include "ops/math/ranking.h"
#include "ops/math/reduce.h"
#include "ops/nn/layer_normalization.h"
#include "ops/nn/pool.h"
#include "ops/nn/resize.h"
#include "ops/nn/softmax.h"

namespace plumb {
namespace {

void define_rounded(Lowering& lowering, const Trace::Step& step, const View& result) {
  lowering.builder.round(result, lowering.trace.dtype(step.outputs[0]));
  lowering.define(step.outputs[0], result);
}

/// A dense array in `order`, seen around the axes that stand from `begin` to `end` in that order.
AxisSizes sizes_around(const Shape& shape, const AxisOrder& order, size_t begin, size_t end) {
  AxisSizes sizes;
  for (size_t i = 0; i < order.size(); ++i) {
    (i < begin ? sizes.outer : i < end ? sizes.length : sizes.inner) *= shape[order[i]];
  }
  return sizes;
}

/// The order of `view` without `axes`.
AxisOrder other_axes(const View& view, const AxisOrder& axes) {
  AxisOrder order = view.order();
  std::erase_if(order, [&](size_t axis) { return std::count(axes.begin(), axes.end(), axis) > 0; });
  return order;
}

/// Whether a reduction over `axes` is likely to find them innermost. Images are channels-last.
bool reduces_rows(const Shape& shape, const AxisOrder& axes) {
  const AxisOrder all = row_major(shape.size());
  const bool is_spatial =
      shape.size() >= 4 && std::equal(axes.begin(), axes.end(), all.begin() + 2, all.end());
  if (is_spatial) {
    return shape[1] == 1;
  }
  return element_count(std::span(shape).subspan(axes.back() + 1)) == 1;
}

/// `axes` is sorted, and not empty.
void emit_reduction(Lowering& lowering, const Trace::Step& step, const Reduction& reduction,
                    const AxisOrder& axes) {
  PlanBuilder& builder = lowering.builder;
  const View input = lowering.view(step.inputs[0]);
  const bool by_rows = reduces_rows(input.shape, axes);

  // Columns need a kept axis inside the reduced ones.
  AxisOrder order = other_axes(input, axes);
  size_t place = order.size();
  while (!by_rows && place > 0 && input.shape[order[--place]] == 1) {
  }
  const auto with_axes_at = [&](size_t position) {
    AxisOrder whole = order;
    whole.insert(whole.begin() + static_cast<ptrdiff_t>(position), axes.begin(), axes.end());
    return whole;
  };
  for (size_t earlier = 0; !by_rows && earlier < place; ++earlier) {
    place = input.is_dense(with_axes_at(earlier)) ? earlier : place;
  }
  order = with_axes_at(place);

  const AxisSizes sizes = sizes_around(input.shape, order, place, place + axes.size());
  Shape shape = input.shape;
  for (const size_t axis : axes) {
    shape[axis] = 1;
  }
  const View result = builder.allocate(DType::Float32, shape, order);
  builder.emit("reduce", {builder.in_order(input, order), result},
               [=](const StepArguments& arguments) {
                 (by_rows ? reduce_rows : reduce_columns)(reduction, sizes, arguments.floats(0),
                                                          arguments.floats(1), arguments.pool);
               });
  define_rounded(lowering, step, builder.reshaped(result, lowering.trace.shape(step.outputs[0])));
}

std::optional<Reduction> reduction_for(ReduceKind kind, int64_t count) {
  switch (kind) {
    case ReduceKind::Sum:
      return Reduction{Fold::Sum};
    case ReduceKind::Mean:
      return Reduction{Fold::Sum, static_cast<float>(count)};
    case ReduceKind::L1:
      return Reduction{Fold::SumOfMagnitudes};
    case ReduceKind::L2:
      return Reduction{.fold = Fold::SumOfSquares, .takes_root = true};
    case ReduceKind::SumSquare:
      return Reduction{Fold::SumOfSquares};
    case ReduceKind::Max:
      return Reduction{Fold::Max};
    case ReduceKind::Min:
      return Reduction{Fold::Min};
    default:
      return std::nullopt;
  }
}

View summed(PlanBuilder& builder, const View& input, const AxisSizes& sizes, float divisor) {
  View sums = builder.allocate(DType::Float32, {sizes.outer, sizes.inner});
  builder.emit("reduce", {input, sums}, [=](const StepArguments& arguments) {
    reduce_columns({Fold::Sum, divisor}, sizes, arguments.floats(0), arguments.floats(1),
                   arguments.pool);
  });
  return sums;
}

bool lower_reduction(Lowering& lowering, const Trace::Step& step, ReduceKind kind,
                     const AxisOrder& axes) {
  if (is_mean_of_images(lowering, step)) {
    const View images = lowering.builder.in_order(lowering.view(step.inputs[0]), channels_last(4));
    const Shape& shape = images.shape;
    const AxisSizes lines{shape[0] * shape[2], shape[3], shape[1]};
    lower_mean_of_lines(lowering, step, summed(lowering.builder, images, lines, 1));
    return true;
  }
  const int64_t count = element_count(lowering.trace.shape(step.inputs[0])) /
                        element_count(lowering.trace.shape(step.outputs[0]));
  const std::optional<Reduction> reduction = reduction_for(kind, count);
  const bool sums = kind != ReduceKind::Max && kind != ReduceKind::Min;
  if (!reduction || axes.empty() || (sums && sums_narrowly(step))) {
    return false;
  }
  emit_reduction(lowering, step, *reduction, axes);
  return true;
}

View resampled(PlanBuilder& builder, const View& input, size_t axis, const ResizeTaps& taps) {
  const AxisOrder order = input.order();
  const auto place =
      static_cast<size_t>(std::find(order.begin(), order.end(), axis) - order.begin());
  Shape shape = input.shape;
  shape[axis] = taps.output;
  Resampling resampling{taps.width, taps.indices, {}};
  for (const double weight : taps.weights) {
    resampling.weights.push_back(static_cast<float>(weight));
  }
  View result = builder.allocate(DType::Float32, shape, order);
  builder.emit(
      "resize", {builder.in_order(input, order), result},
      [resampling = std::move(resampling),
       sizes = sizes_around(input.shape, order, place, place + 1)](const StepArguments& arguments) {
        resample(resampling, sizes, arguments.floats(0), arguments.floats(1), arguments.pool);
      });
  return result;
}

}  // namespace

bool sums_narrowly(const Trace::Step& step) {
  return is_narrow_float(step.op->spec().accumulator);
}

bool is_mean_of_images(const Lowering& lowering, const Trace::Step& step) {
  const auto* reduce = op_of<ReduceOp>(step);
  const auto* pool = op_of<Pool>(step);
  if ((reduce == nullptr && pool == nullptr) || !carries_floats(lowering.trace, step.inputs[0])) {
    return false;
  }
  const Shape& shape = lowering.trace.shape(step.inputs[0]);
  constexpr int64_t kShortestLine = 6;  // with fewer pixels, summing it is little more than a copy
  if (shape.size() != 4 || shape[1] == 1 || shape[3] < kShortestLine || element_count(shape) == 0 ||
      sums_narrowly(step)) {
    return false;
  }
  return pool != nullptr ? pool->is_global() && pool->kind() == PoolKind::Average
                         : reduce->kind() == ReduceKind::Mean &&
                               reduce->axes(lowering.operands(step)) == AxisOrder{2, 3};
}

void lower_mean_of_lines(Lowering& lowering, const Trace::Step& step, const View& sums) {
  const Shape& shape = lowering.trace.shape(step.inputs[0]);
  const View means = summed(lowering.builder, sums, {shape[0], shape[2], shape[1]},
                            static_cast<float>(shape[2] * shape[3]));
  define_rounded(lowering, step, means.reshaped(lowering.trace.shape(step.outputs[0])).value());
}

bool lower_reduce(Lowering& lowering, const Trace::Step& step) {
  const auto* reduce = op_of<ReduceOp>(step);
  return reduce != nullptr &&
         lower_reduction(lowering, step, reduce->kind(), reduce->axes(lowering.operands(step)));
}

bool lower_global_pool(Lowering& lowering, const Trace::Step& step, bool is_max) {
  const AxisOrder all = row_major(lowering.trace.shape(step.inputs[0]).size());
  return lower_reduction(lowering, step, is_max ? ReduceKind::Max : ReduceKind::Mean,
                         {all.begin() + 2, all.end()});
}

bool lower_arg_extreme(Lowering& lowering, const Trace::Step& step) {
  const auto* op = op_of<ArgExtreme>(step);
  if (op == nullptr) {
    return false;
  }
  PlanBuilder& builder = lowering.builder;
  const View input = lowering.view(step.inputs[0]);
  const size_t axis = op->axis(input.rank());
  if (input.shape[axis] > INT32_MAX) {
    return false;
  }
  const AxisOrder order = input.order();
  const auto place = static_cast<size_t>(std::ranges::find(order, axis) - order.begin());
  const ExtremeFinder finder{sizes_around(input.shape, order, place, place + 1),
                             op->seeks_largest(), op->prefers_last()};
  Shape shape = input.shape;
  shape[axis] = 1;
  const View result = builder.allocate(DType::Int64, shape, order);
  builder.emit("arg extreme", {builder.in_order(input, order), result},
               [finder](const StepArguments& arguments) {
                 finder.run(arguments.floats(0), reinterpret_cast<int64_t*>(arguments.operands[1]),
                            arguments.pool);
               });
  lowering.define(step.outputs[0], builder.reshaped(result, lowering.trace.shape(step.outputs[0])));
  return true;
}

bool lower_softmax(Lowering& lowering, const Trace::Step& step) {
  const auto* softmax = op_of<SoftmaxOrLog>(step);
  if (softmax == nullptr || sums_narrowly(step)) {
    return false;
  }
  PlanBuilder& builder = lowering.builder;
  const View input = lowering.view(step.inputs[0]);
  const SoftmaxRows rows = softmax->rows(input.shape);
  const AxisOrder order = ending_in(input.order(), rows.axes_in(input.shape));
  const View result = builder.allocate(DType::Float32, input.shape, order);
  builder.emit("softmax", {builder.in_order(input, order), result},
               [sizes = AxisSizes{rows.outer * rows.inner, rows.length},
                takes_log = softmax->takes_log()](const StepArguments& arguments) {
                 softmax_rows(sizes, takes_log, arguments.floats(0), arguments.floats(1),
                              arguments.pool);
               });
  define_rounded(lowering, step, result);
  return true;
}

bool lower_layer_norm(Lowering& lowering, const Trace::Step& step) {
  const auto* norm = op_of<LayerNormalization>(step);
  if (norm == nullptr || sums_narrowly(step)) {
    return false;
  }
  PlanBuilder& builder = lowering.builder;
  const View input = lowering.view(step.inputs[0]);
  const size_t axis = norm->axis(input.rank());
  const Shape row(input.shape.begin() + static_cast<ptrdiff_t>(axis), input.shape.end());
  std::vector<View> parameters;
  for (const size_t position : {1, 2}) {
    const View view = lowering.view(InputList<Term>(step.inputs)[position]);
    if (view.rank() > row.size() &&
        element_count(std::span(view.shape).first(view.rank() - row.size())) > 1) {
      return false;  // it differs from row to row
    }
    parameters.push_back(view ? view.broadcast_to(row) : view);
  }
  const View result = builder.allocate(DType::Float32, input.shape);
  builder.emit(
      "layer norm",
      {builder.dense(input), builder.dense(parameters[0]), builder.dense(parameters[1]), result},
      [sizes = sizes_around(input.shape, row_major(input.rank()), axis, input.rank()),
       epsilon = norm->epsilon()](const StepArguments& arguments) {
        normalize_rows({epsilon, arguments.floats(1), arguments.floats(2)}, sizes,
                       arguments.floats(0), arguments.floats(3), arguments.pool);
      });
  define_rounded(lowering, step, result);
  return true;
}

bool lower_resize(Lowering& lowering, const Trace::Step& step) {
  const auto* resize = op_of<Resize>(step);
  if (resize == nullptr) {
    return false;
  }
  const std::vector<ResizeTaps> tables = resize->taps(lowering.operands(step));
  const auto extrapolates = [](const ResizeTaps& taps) { return !taps.outside.empty(); };
  if (std::any_of(tables.begin(), tables.end(), extrapolates)) {
    return false;
  }
  View view = lowering.view(step.inputs[0]);
  bool interpolates = false;
  // Inner axes cost the most for each element, so they are done while the tensor is smallest.
  const auto shrinks = [&](size_t axis) { return tables[axis].output < view.shape[axis]; };
  AxisOrder axes = row_major(tables.size());
  std::reverse(std::stable_partition(axes.begin(), axes.end(), shrinks), axes.end());
  for (const size_t axis : axes) {
    if (!tables[axis].is_identity) {
      view = resampled(lowering.builder, view, axis, tables[axis]);
      interpolates = interpolates || tables[axis].width > 1;
    }
  }
  if (interpolates) {
    lowering.builder.round(view, lowering.trace.dtype(step.outputs[0]));
  }
  lowering.define(step.outputs[0], view);
  return true;
}

}  // namespace plumb
