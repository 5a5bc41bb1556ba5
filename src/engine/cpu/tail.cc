// Runs of pointwise steps: on their own, and behind a Conv or a MatMul.

#include "engine/cpu/tail.h"

#include <algorithm>
#include <cmath>

#include "engine/fused_formula.h"
#include "ops/math/pointwise.h"

namespace plumb {
namespace {

using Steps = std::span<const Trace::Step* const>;

Pointwise bind_formula(const FusedFormula& formula, const View& result, const AxisOrder& order,
                       size_t column_axes) {
  const size_t split = result.rank() - column_axes;
  const int64_t rows = count_of(result.permuted(order).extents(0, split));
  Pointwise pointwise{formula.program(), {}, rows, result.size() / rows, result.dtype};
  pointwise.program.finish(formula.result());
  for (const View& source : formula.sources()) {
    const View walked = source.broadcast_to(result.shape).permuted(order);
    const Extents columns = merged(walked.extents(split, walked.rank()));
    pointwise.inputs.push_back(
        {merged(walked.extents(0, split)), columns.empty() ? 1 : columns[0].stride, source.dtype});
  }
  pointwise.compile();
  return pointwise;
}

bool only_copies(const FusedFormula& formula) {
  return formula.result() == 0;
}

/// Takes from the front of a tail the steps that a kernel can do in its registers.
class RegisterSteps {
 public:
  RegisterSteps(Lowering& lowering, const Group& group, const ProductResult& result)
      : current(group.head->outputs[0]),
        rest(group.tail),
        bias(result.bias),
        lowering_(lowering),
        result_(result) {
    if (!result.takes_finish) {
      return;
    }
    if (const View term = addend(); term && !bias && is_bias(term)) {
      bias = term;
      advance();
    }
    if (const View term = addend(); term && result.takes_residual && is_residual(term)) {
      residual = term;
      advance();
    }
    if (const std::optional<ClipBounds> bounds = next_clamp()) {
      clamp = {.low = bounds->lowest, .high = bounds->highest};
      advance();
    }
  }

  Term current;
  Steps rest;
  View bias;
  View residual;
  Finish clamp;

 private:
  void advance() {
    current = rest.front()->outputs[0];
    rest = rest.subspan(1);
  }

  /// The next operator, if it is the only reader of a value that needs no rounding.
  const PointwiseOp* next() const {
    int64_t reads = 0;
    for (const Trace::Step* step : rest) {
      reads += std::count(step->inputs.begin(), step->inputs.end(), current);
    }
    if (reads != 1 || lowering_.trace.dtype(current) != DType::Float32) {
      return nullptr;
    }
    const Terms& inputs = rest.front()->inputs;
    const bool is_next = std::find(inputs.begin(), inputs.end(), current) != inputs.end();
    return is_next ? op_of<PointwiseOp>(*rest.front()) : nullptr;
  }

  View addend() const {
    const PointwiseOp* op = next();
    if (op == nullptr || op->kind() != PointwiseKind::Add) {
      return {};
    }
    const Terms& inputs = rest.front()->inputs;
    return lowering_.view(inputs[inputs[0] == current ? 1 : 0]);
  }

  bool is_bias(const View& term) const {
    if (result_.column_axes != 1) {
      return false;
    }
    const View spread = term.broadcast_to(result_.view.shape);
    const size_t axis = result_.order.back();
    return term.size() == spread.shape[axis] && spread.is_contiguous(axis);
  }

  bool is_residual(const View& term) const {
    return term.broadcast_to(result_.view.shape).is_dense(result_.order);
  }

  std::optional<ClipBounds> next_clamp() const {
    const PointwiseOp* op = next();
    if (op != nullptr && op->kind() == PointwiseKind::Relu) {
      return ClipBounds{0, Finish().high};
    }
    if (op == nullptr || op->kind() != PointwiseKind::Clip) {
      return std::nullopt;
    }
    const std::optional<ClipBounds> bounds = op->clip_bounds(lowering_.operands(*rest.front()));
    return bounds && !std::isunordered(bounds->lowest, bounds->highest) ? bounds : std::nullopt;
  }

  Lowering& lowering_;
  const ProductResult& result_;
};

}  // namespace

Tail::Tail(Lowering& lowering, const Group& group, const ProductResult& result,
           std::vector<View>& operands)
    : first_operand_(operands.size()) {
  const RegisterSteps leading(lowering, group, result);
  clamp_ = leading.clamp;
  operands.insert(operands.end(), {leading.bias, leading.residual});

  FusedFormula formula(lowering);
  View floats = result.view;
  floats.dtype = DType::Float32;
  formula.start_from(leading.current, floats);
  formula.add(leading.rest);
  if (!only_copies(formula)) {
    pointwise_ = bind_formula(formula, result.view, result.order, result.column_axes);
    pointwise_->gap = result.gap;
    operands.insert(operands.end(), formula.sources().begin(), formula.sources().end());
  }
  lowering.define(group.last().outputs[0], result.view);
}

Finish Tail::finish(const StepArguments& arguments) const {
  return {arguments.floats(first_operand_), arguments.floats(first_operand_ + 1), clamp_.low,
          clamp_.high};
}

Epilogue Tail::epilogue(const StepArguments& arguments) const {
  return {pointwise_ ? &*pointwise_ : nullptr, arguments.operands + first_operand_ + 2};
}

std::optional<Pointwise> bind_to_rows(Lowering& lowering, Term start, const Group& group,
                                      std::vector<View>& sources) {
  const Shape& shape = lowering.trace.shape(start);
  const AxisOrder order = row_major(shape.size());
  const View rows = View::dense(kNone, DType::Float32, shape, order);
  FusedFormula formula(lowering);
  formula.start_from(start, rows);
  formula.add(group.tail);
  if (only_copies(formula)) {
    return std::nullopt;
  }
  sources.emplace_back();  // the rows lie in no buffer of the plan
  sources.insert(sources.end(), formula.sources().begin() + 1, formula.sources().end());
  return bind_formula(formula, rows, order, 1);
}

Pointwise bind_to_pixels(Lowering& lowering, const Group& group, std::vector<View>& sources) {
  const Operand& result = lowering.trace[group.last().outputs[0]];
  const AxisOrder order = channels_last(result.rank());
  FusedFormula formula(lowering);
  formula.add(group.tail);
  sources.insert(sources.end(), formula.sources().begin(), formula.sources().end());
  return bind_formula(formula, View::dense(kNone, carrier_of(result.dtype), result.shape, order),
                      order, 1);
}

void lower_pointwise(Lowering& lowering, const Group& group) {
  if (group.tail.size() == 1 && lower_to_view(lowering, group.last())) {
    return;
  }
  FusedFormula formula(lowering);
  formula.add(group.tail);

  const Term term = group.last().outputs[0];
  const Shape& shape = lowering.trace.shape(term);
  const AxisOrder order = formula.natural_order(shape);
  const View result = lowering.builder.allocate(lowering.trace.dtype(term), shape, order);
  std::vector<View> operands = {result};
  operands.insert(operands.end(), formula.sources().begin(), formula.sources().end());
  lowering.builder.emit(
      "pointwise", operands,
      [pointwise =
           bind_formula(formula, result, order, joint_axes(formula.sources(), shape, order))](
          const StepArguments& arguments) {
        pointwise.run(arguments.operands + 1, arguments.operands[0], arguments.pool);
      });
  lowering.define(term, result);
}

}  // namespace plumb
