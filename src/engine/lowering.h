#pragma once

// From the steps of a trace to the steps of a plan: what all backends share.

#include <vector>

#include "engine/concat_places.h"
#include "engine/fusion.h"
#include "engine/plan_builder.h"
#include "ops/trace.h"

namespace plumb {

inline constexpr size_t kFirstSpatialAxis = 2;

/// Where each term of a trace lies in the plan that is being built.
class Lowering {
 public:
  Lowering(const Trace& source, PlanBuilder& target) : trace(source), builder(target) {}

  /// Absent for an absent term.
  View view(Term term);
  void define(Term term, View view);
  bool is_constant(Term term) const;
  std::vector<Operand> operands(const Trace::Step& step) const;

  bool may_share_buffers = false;  ///< Off in observed runs, where each value needs its own.
  bool may_use_winograd = false;
  ConcatPlaces concat_places;
  const Trace& trace;
  PlanBuilder& builder;

 private:
  std::vector<View> views_;
};

/// Defines the results of a step whose inputs are all constants, and emits nothing.
void fold_step(Lowering& lowering, const Trace::Step& step);

/// Whether folding such a step is deferred until a kernel reads its results, or a form of them.
bool is_folded_lazily(const Trace& trace, const Trace::Step& step);

/// Whether a step reads and writes only tensors that have elements.
bool has_elements(const Trace& trace, const Trace::Step& step);

bool carries_floats(const Trace& trace, Term term);

/// Whether a step is a Conv or a MatMul that the kernels can run.
bool is_product(const Trace& trace, const Trace::Step& step);

// These need only views and copies. Each returns false, having done nothing, if the step is not one
// that it can lower.

bool lower_to_view(Lowering& lowering, const Trace::Step& step);
bool lower_concat(Lowering& lowering, const Trace::Step& step);
bool lower_pad(Lowering& lowering, const Trace::Step& step);

/// The operator of `step`, if it is of that class.
template <typename Operator>
const Operator* op_of(const Trace::Step& step) {
  return dynamic_cast<const Operator*>(step.op.get());
}

}  // namespace plumb
