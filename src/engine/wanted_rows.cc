#include "engine/wanted_rows.h"

#include <map>

#include "ops/array/gather.h"
#include "ops/array/reshape.h"
#include "ops/array/slice.h"
#include "ops/array/transpose.h"
#include "ops/math/reduce.h"
#include "ops/nn/layer_normalization.h"
#include "ops/nn/matmul.h"
#include "ops/nn/softmax.h"

namespace plumb {
namespace {

/// Nothing stands for the whole tensor.
using Want = std::optional<Row>;

std::vector<Operand> operands_of(const Trace& trace, const Trace::Step& step) {
  std::vector<Operand> operands;
  for (const Term input : step.inputs) {
    operands.push_back(trace[input]);
  }
  return operands;
}

/// The one row that a Gather or a Slice takes from its first input.
Want row_taken(const Trace& trace, const Trace::Step& step) {
  const Shape& shape = trace.shape(step.inputs[0]);
  if (const auto* gather = op_of<GatherOp>(step)) {
    const Tensor& indices = trace[step.inputs[1]].value;
    const size_t axis = gather->axis(shape.size());
    if (indices && indices.size() == 1 && shape[axis] > 1) {
      const int64_t index = indices.to_int64() + (indices.to_int64() < 0 ? shape[axis] : 0);
      return index >= 0 && index < shape[axis] ? Want({axis, index}) : std::nullopt;
    }
  } else if (const auto* slice = op_of<SliceOp>(step)) {
    const std::vector<AxisSlice> slices = slice->slices(operands_of(trace, step));
    for (size_t axis = 0; axis < slices.size(); ++axis) {
      if (slices[axis].length == 1 && shape[axis] > 1) {
        return Row{axis, slices[axis].start};
      }
    }
  }
  return std::nullopt;
}

/// Where a row of a Transpose's or a reshape's result lies in its input, if it is a row there too.
Want row_before_view(const Trace& trace, const Trace::Step& step, Row row) {
  const Shape& before = trace.shape(step.inputs[0]);
  const Shape& after = trace.shape(step.outputs[0]);
  if (const auto* transpose = op_of<TransposeOp>(step)) {
    return Row{transpose->permutation(before.size())[row.axis], row.index};
  }
  const int64_t outside = element_count(std::span(after).first(row.axis));
  for (size_t axis = 0; op_of<ReshapingOp>(step) != nullptr && axis < before.size(); ++axis) {
    if (before[axis] == after[row.axis] &&
        element_count(std::span(before).first(axis)) == outside) {
      return Row{axis, row.index};
    }
  }
  return std::nullopt;
}

/// Whether a head computes each index of `axis` apart from the others, and to the same bits however
/// many there are.
bool works_by_rows(const Trace& trace, const Trace::Step& step, size_t axis) {
  const Shape& shape = trace.shape(step.inputs[0]);
  const size_t rank = trace[step.outputs[0]].rank();
  if (step.outputs.size() > 1 || axis + 1 == rank || !has_elements(trace, step)) {
    return false;
  }
  if (const auto* softmax = op_of<SoftmaxOrLog>(step)) {
    return element_count(std::span(shape).first(axis + 1)) <= softmax->rows(shape).outer;
  }
  if (const auto* norm = op_of<LayerNormalization>(step)) {
    return axis < norm->axis(rank);
  }
  if (const auto* reduce = op_of<ReduceOp>(step)) {
    return reduce->keeps_dims() && reduce->axes(operands_of(trace, step)) == AxisOrder{rank - 1};
  }
  return op_of<MatMul>(step) != nullptr && shape.size() >= 2 && trace[step.inputs[1]].rank() >= 2;
}

/// What a step that works by rows reads of one input, which may be broadcast, for `row`.
Want row_read(const Trace& trace, const Trace::Step& step, size_t position, Row row) {
  const Shape& shape = trace.shape(step.inputs[position]);
  const size_t from_end = trace[step.outputs[0]].rank() - row.axis;
  const bool is_right_matrix = op_of<MatMul>(step) != nullptr && position == 1 && from_end == 2;
  if (is_right_matrix || from_end > shape.size() || shape[shape.size() - from_end] == 1) {
    return std::nullopt;
  }
  return Row{shape.size() - from_end, row.index};
}

/// What all the readers so far want of each term.
class Wants {
 public:
  explicit Wants(const std::vector<bool>& is_kept) : is_read_(is_kept), rows_(is_kept.size()) {}

  const Want& operator[](Term term) const { return rows_[term.index]; }

  void add(Term term, const Want& want) {
    if (term) {
      rows_[term.index] = !is_read_[term.index] || rows_[term.index] == want ? want : std::nullopt;
      is_read_[term.index] = true;
    }
  }

 private:
  std::vector<bool> is_read_;
  std::vector<Want> rows_;
};

/// The steps of a group, applied again to one row of each of their inputs.
class RowTrace {
 public:
  RowTrace(Lowering& outer, Row row) : outer_(outer), row_(row) {}

  void apply(const Trace::Step& step) {
    Terms inputs;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const auto computed = results_.find(step.inputs[i].index);
      inputs.push_back(computed != results_.end() ? computed->second : input(step, i));
    }
    results_[step.outputs[0].index] = trace_.apply(step.op, inputs)[0];
  }

  View lower(bool has_head, const LowerGroup& lower_group) {
    Group group;
    for (const Trace::Step& step : trace_.steps()) {
      if (has_head && group.head == nullptr) {
        group.head = &step;
      } else {
        group.tail.push_back(&step);
      }
    }
    lower_group(lowering_, group);
    return lowering_.view(group.last().outputs[0]);
  }

 private:
  Term input(const Trace::Step& step, size_t position) {
    const Term original = step.inputs[position];
    if (!original) {
      return original;
    }
    Operand operand = outer_.trace[original];
    View view = outer_.view(original);
    if (const Want row = row_read(outer_.trace, step, position, row_)) {
      view = view.sliced(row->axis, row->index, 1);
      operand.shape = view.shape;
      if (operand.value) {
        operand.value = outer_.builder.tensor_of(view).converted(operand.dtype);
      }
    }
    const Term term = trace_.add(std::move(operand));
    lowering_.define(term, std::move(view));
    return term;
  }

  Lowering& outer_;
  Row row_;
  Trace trace_;
  Lowering lowering_{trace_, outer_.builder};
  std::map<size_t, Term> results_;  // by outer term
};

}  // namespace

void mark_wanted_rows(const Trace& trace, const std::vector<bool>& is_kept,
                      std::vector<Group>& groups) {
  Wants wants(is_kept);
  for (auto group = groups.rbegin(); group != groups.rend(); ++group) {
    const Want row = wants[group->last().outputs[0]];
    if (row && (group->head == nullptr || works_by_rows(trace, *group->head, row->axis))) {
      group->only_row = row;
    }
    for_each_step(*group, [&](const Trace::Step& step) {
      for (size_t i = 0; i < step.inputs.size(); ++i) {
        Want want;
        if (group->only_row) {
          want = row_read(trace, step, i, *row);
        } else if (i == 0 && &step == group->head) {
          want = row ? row_before_view(trace, step, *row) : std::nullopt;
          want = want ? want : row_taken(trace, step);
        }
        wants.add(step.inputs[i], want);
      }
    });
  }
}

void lower_only_row(Lowering& lowering, const Group& group, const LowerGroup& lower) {
  RowTrace narrowed(lowering, group.only_row.value());
  for_each_step(group, [&](const Trace::Step& step) { narrowed.apply(step); });
  const Term result = group.last().outputs[0];
  lowering.define(
      result,
      narrowed.lower(group.head != nullptr, lower).broadcast_to(lowering.trace.shape(result)));
}

}  // namespace plumb
