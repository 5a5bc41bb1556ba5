#pragma once

// From the steps of a trace to the steps of a plan.

#include <vector>

#include "engine/concat_places.h"
#include "engine/fusion.h"
#include "engine/plan_builder.h"
#include "ops/trace.h"

namespace plumb {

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

/// Emits a group, on a kernel if there is one and `kernels` allows.
void lower_group(Lowering& lowering, const Group& group, bool kernels);

/// Whether a step reads and writes only tensors that have elements.
bool has_elements(const Trace& trace, const Trace::Step& step);

/// Whether a step is a Conv or a MatMul that the kernels can run.
bool is_product(const Trace& trace, const Trace::Step& step);

void lower_attention(Lowering& lowering, const Group& group);
void lower_conv(Lowering& lowering, const Group& group);
void lower_matmul(Lowering& lowering, const Group& group);
void lower_pointwise(Lowering& lowering, const Group& group);
void lower_plainly(Lowering& lowering, const Trace::Step& step);

/// Emits an operator's plain evaluation on dense views, of which the last is its one result.
void emit_plainly(PlanBuilder& builder, const std::shared_ptr<const PlainOp>& op,
                  const std::vector<View>& views);

// Each of these returns false, having done nothing, if the step is not one that it can lower.

bool lower_chain(Lowering& lowering, const Group& group);
bool lower_winograd(Lowering& lowering, const Group& group);
bool lower_weight_product(Lowering& lowering, const Group& group);
bool lower_lookup(Lowering& lowering, const Trace::Step& step);
bool lower_to_view(Lowering& lowering, const Trace::Step& step);
bool lower_integer(Lowering& lowering, const Trace::Step& step);
bool lower_concat(Lowering& lowering, const Trace::Step& step);
bool lower_pad(Lowering& lowering, const Trace::Step& step);
bool lower_pool(Lowering& lowering, const Trace::Step& step);
bool lower_reduce(Lowering& lowering, const Trace::Step& step);
bool lower_softmax(Lowering& lowering, const Trace::Step& step);
bool lower_layer_norm(Lowering& lowering, const Trace::Step& step);
bool lower_resize(Lowering& lowering, const Trace::Step& step);

/// The operator of `step`, if it is of that class.
template <typename Operator>
const Operator* op_of(const Trace::Step& step) {
  return dynamic_cast<const Operator*>(step.op.get());
}

}  // namespace plumb
