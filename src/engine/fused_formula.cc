#include "engine/fused_formula.h"

#include "engine/formula.h"

namespace plumb {

void FusedFormula::start_from(Term term, const View& view) {
  result_ = add_rounding(read(view), lowering_.trace.dtype(term), program_);
  slots_[term.index] = result_;
}

void FusedFormula::add(std::span<const Trace::Step* const> steps) {
  const std::function<Slot(Term)> find = [this](Term term) { return slot_of(term); };
  for (const Trace::Step* step : steps) {
    result_ = add_formula(lowering_.trace, *step, find, program_);
    slots_[step->outputs[0].index] = result_;
  }
}

AxisOrder FusedFormula::natural_order(const Shape& shape) const {
  for (const View& source : sources_) {
    if (source.shape == shape && !lowering_.builder.is_constant(source)) {
      return source.order();
    }
  }
  return row_major(shape.size());
}

FusedFormula::Slot FusedFormula::read(const View& view) {
  sources_.push_back(view);
  return program_.input(sources_.size() - 1);
}

FusedFormula::Slot FusedFormula::slot_of(Term term) {
  if (!slots_.contains(term.index)) {
    const View view = lowering_.view(term);
    const std::optional<float> scalar = lowering_.builder.scalar_of(view);
    slots_[term.index] = scalar ? program_.constant(*scalar) : read(view);
  }
  return slots_[term.index];
}

size_t joint_axes(std::span<const View> views, const Shape& shape, const AxisOrder& order) {
  size_t first = 0;
  for (const View& view : views) {
    const View walked = view.broadcast_to(shape).permuted(order);
    while (merged(walked.extents(first, shape.size())).size() > 1) {
      ++first;
    }
  }
  return shape.size() - first;
}

}  // namespace plumb
