// Reductions, Softmax, LayerNormalization, statistics and Resize.

#include <algorithm>
#include <bit>

#include "engine/vulkan/lower.h"
#include "engine/vulkan/tiling.h"
#include "kernels/parallel.h"
#include "ops/math/reduce.h"
#include "ops/math/summary.h"
#include "ops/nn/layer_normalization.h"
#include "ops/nn/resize.h"
#include "ops/nn/softmax.h"

namespace plumb::vulkan {
namespace {

void reduce_rows(DeviceBuilder& builder, const View& input, const View& result,
                 const AxisOrder& axes, Fold fold, const Epilogue& epilogue) {
  const AxisOrder order = ending_in(input.order(), axes);
  const Walk walk{result.shape, order, axes.size()};
  Launch launch = rows_launch(builder.adapter(), RowKind::Reduce, "reduce", walk(result),
                              {input.permuted(order), axes.size()});
  launch.constants[1] = static_cast<int64_t>(fold);
  FormulaWriter formula(launch, walk);
  epilogue(formula);
  builder.launch(std::move(launch));
}

void reduce_columns(DeviceBuilder& builder, const View& input, const View& result,
                    const AxisOrder& axes, size_t innermost, Fold fold, const Epilogue& epilogue) {
  const AxisOrder order = ending_in(ending_in(input.order(), axes), {innermost});
  const Walk walk{result.shape, order};
  const Matrix totals = walk(result);
  const int64_t run = input.size() / result.size();
  const int64_t quads = totals.rows() * divide_up(totals.columns(), 4);
  const int64_t lines = choose_lines(builder.adapter(), quads, run);
  Launch launch{.shader = "columns",
                .kernel = "reduce",
                .workgroups = divide_up(quads, Launch::kMostThreads / lines),
                .threads = Launch::kMostThreads,
                .constants = {static_cast<int64_t>(fold), lines},
                .arguments = {totals.rows(), totals.columns(), run},
                .operands = {totals, {input.permuted(order)}}};
  FormulaWriter formula(launch, walk);
  epilogue(formula);
  builder.launch(std::move(launch));
}

std::optional<Fold> fold_for(ReduceKind kind) {
  switch (kind) {
    case ReduceKind::Sum:
    case ReduceKind::Mean:
    case ReduceKind::LogSum:
      return Fold::Sum;
    case ReduceKind::L1:
      return Fold::SumOfMagnitudes;
    case ReduceKind::L2:
    case ReduceKind::SumSquare:
      return Fold::SumOfSquares;
    case ReduceKind::Max:
      return Fold::Max;
    case ReduceKind::Min:
      return Fold::Min;
    default:
      return std::nullopt;
  }
}

/// The result lies with `axes` innermost, as its rows are written.
bool emit_rows(const Site& site, RowKind kind, std::string kernel, const AxisOrder& axes,
               const std::function<Value(Launch&, FormulaWriter&)>& value) {
  const View input = site.input(0);
  const Walk walk{input.shape, ending_in(input.order(), axes), axes.size()};
  if (!can_reduce(walk(input).columns())) {
    return false;
  }
  Launch launch = rows_launch(site.builder.adapter(), kind, std::move(kernel),
                              walk(site.allocate_result(walk.order)), walk(input));
  FormulaWriter formula(launch, walk);
  site.finish_with_tail(formula, value(launch, formula));
  site.builder.launch(std::move(launch));
  return true;
}

bool lower_softmax(const Site& site, const SoftmaxOrLog& softmax) {
  const Shape& shape = site.result().shape;
  return emit_rows(site, softmax.takes_log() ? RowKind::LogSoftmax : RowKind::Softmax, "softmax",
                   softmax.rows(shape).axes_in(shape),
                   [](Launch& /*launch*/, FormulaWriter& /*formula*/) { return kArgument; });
}

bool lower_layer_norm(const Site& site, const LayerNormalization& norm) {
  AxisOrder axes = row_major(site.result().rank());
  axes.erase(axes.begin(), axes.begin() + static_cast<ptrdiff_t>(norm.axis(axes.size())));
  const auto scaled = [&](Launch& launch, FormulaWriter& formula) {
    launch.arguments.back() = std::bit_cast<int32_t>(norm.epsilon());
    const Value x = formula.call("mul", {kArgument, formula.input(site.input(1))});
    return site.input(2) ? formula.call("add", {x, formula.input(site.input(2))}) : x;
  };
  return emit_rows(site, RowKind::Normalize, "layer norm", axes, scaled);
}

void lower_summary(const Site& site) {
  const View input = site.builder.in_order(site.input(0), site.input(0).order());
  const int64_t parts = site.result().shape[0];
  View rows = View::dense(input.buffer, input.dtype, {parts, kSummarizedAtOnce}, {0, 1});
  rows.offset = input.offset;
  Launch launch = rows_launch(site.builder.adapter(), RowKind::Summarize, "summarize",
                              {site.allocate_result({0, 1})}, {rows});
  launch.arguments[2] = input.size() - (parts - 1) * kSummarizedAtOnce;
  site.builder.launch(std::move(launch));
}

void resample(DeviceBuilder& builder, const View& input, const View& result, size_t axis,
              const ResizeTaps& taps) {
  AxisOrder order = result.order();
  const bool has_columns = order.back() != axis;
  order = has_columns ? ending_in(ending_in(order, {axis}), {order.back()}) : order;
  const Walk walk{result.shape, order, has_columns ? 1U : 0U};
  const auto table = [&](const Tensor& values) { return Matrix{builder.constant(values), 0}; };
  Launch launch{.shader = "resample",
                .kernel = "resize",
                .arguments = {walk(result).rows(), walk(result).columns(), taps.input, taps.output,
                              taps.width},
                .operands = {walk(result),
                             {input.permuted(order), walk.column_axes},
                             table(Tensor::vector(taps.indices).converted(DType::Int32)),
                             table(Tensor::vector(taps.weights).converted(DType::Float32))}};
  launch.cover_result();
  FormulaWriter formula(launch, walk);
  formula.finish(formula.rounded(kArgument, result.dtype));
  builder.launch(std::move(launch));
}

}  // namespace

bool can_reduce(int64_t count) {
  // A normalization walks its row four times.
  return count <= Launch::kMostTurns / 4 * Launch::kMostThreads * 4;
}

void emit_reduction(DeviceBuilder& builder, const View& input, const View& result, Fold fold,
                    const Epilogue& epilogue) {
  AxisOrder axes;
  size_t innermost = 0;
  for (const size_t axis : input.order()) {
    if (result.shape[axis] != input.shape[axis]) {
      axes.push_back(axis);
    }
    innermost = input.shape[axis] > 1 ? axis : innermost;
  }
  if (input.size() == 1 || std::ranges::count(axes, innermost) > 0) {
    reduce_rows(builder, input, result, axes, fold, epilogue);
  } else {
    reduce_columns(builder, input, result, axes, innermost, fold, epilogue);
  }
}

bool lower_reduce(const Site& site) {
  const auto* reduce = op_of<ReduceOp>(site.head());
  const std::optional<Fold> fold = reduce != nullptr ? fold_for(reduce->kind()) : std::nullopt;
  const int64_t count =
      element_count(site.trace().shape(site.head().inputs[0])) / element_count(site.result().shape);
  if (!fold || !can_reduce(count)) {
    return false;
  }
  const View input = site.input(0);
  Shape shape = input.shape;
  for (const size_t axis : reduce->axes(site.lowering.operands(site.head()))) {
    shape[axis] = 1;
  }
  const View result = site.builder.allocate(site.result().dtype, shape, input.order());
  emit_reduction(site.builder, input, result, *fold, [&](FormulaWriter& formula) {
    Value x = kArgument;
    if (reduce->kind() == ReduceKind::Mean) {
      x = formula.call("div", {x, formula.number(static_cast<double>(count))});
    } else if (reduce->kind() == ReduceKind::L2 || reduce->kind() == ReduceKind::LogSum) {
      x = formula.call(reduce->kind() == ReduceKind::L2 ? "sqrt" : "log", {x});
    }
    site.finish_with_tail(formula, x);
  });
  site.lowering.define(site.head().outputs[0], site.builder.reshaped(result, site.result().shape));
  return true;
}

bool lower_along_rows(const Site& site) {
  if (const auto* softmax = op_of<SoftmaxOrLog>(site.head())) {
    return lower_softmax(site, *softmax);
  }
  if (const auto* norm = op_of<LayerNormalization>(site.head())) {
    return lower_layer_norm(site, *norm);
  }
  if (site.head().op->type() != kSummarize) {
    return false;
  }
  lower_summary(site);
  return true;
}

bool lower_resize(const Site& site) {
  const auto* resize = op_of<Resize>(site.head());
  if (resize == nullptr) {
    return false;
  }
  const std::vector<ResizeTaps> tables = resize->taps(site.lowering.operands(site.head()));
  const auto is_beyond = [](const ResizeTaps& taps) {
    return !taps.outside.empty() || taps.width > Launch::kMostTurns;
  };
  const auto is_nearest = [](const ResizeTaps& taps) { return taps.width == 1; };
  const bool only_copies = std::ranges::all_of(tables, is_nearest);
  if (std::ranges::any_of(tables, is_beyond) ||
      (!only_copies && !carries_floats(site.trace(), site.head().inputs[0]))) {
    return false;
  }
  View view = site.input(0);
  AxisOrder axes = row_major(tables.size());
  std::erase_if(axes, [&](size_t axis) { return tables[axis].is_identity; });
  std::stable_partition(axes.begin(), axes.end(),
                        [&](size_t axis) { return tables[axis].output < view.shape[axis]; });
  for (const size_t axis : axes) {
    Shape shape = view.shape;
    shape[axis] = tables[axis].output;
    const DType dtype = axis == axes.back() || only_copies ? site.result().dtype : DType::Float32;
    const View input = std::exchange(view, site.builder.allocate(dtype, shape, view.order()));
    resample(site.builder, input, view, axis, tables[axis]);
  }
  site.lowering.define(site.head().outputs[0], view);
  return true;
}

}  // namespace plumb::vulkan
