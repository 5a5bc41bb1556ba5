#include "engine/lower/lower.h"

#include <algorithm>

#include "engine/wanted_rows.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"

namespace plumb {
namespace {

bool is_empty(const Trace& trace, Term term) {
  return term && element_count(trace.shape(term)) == 0;
}

bool carries_floats(const Trace& trace, Term term) {
  return carrier_of(trace.dtype(term)) == DType::Float32;
}

bool lower_on_kernel(Lowering& lowering, const Trace::Step& step) {
  const Trace& trace = lowering.trace;
  if (lower_to_view(lowering, step) || lower_concat(lowering, step) || lower_pad(lowering, step) ||
      lower_integer(lowering, step) || lower_lookup(lowering, step)) {
    return true;
  }
  if (step.outputs.size() > 1 || !carries_floats(trace, step.inputs[0]) ||
      is_empty(trace, step.inputs[0])) {
    return false;
  }
  return lower_pool(lowering, step) || lower_reduce(lowering, step) ||
         lower_softmax(lowering, step) || lower_layer_norm(lowering, step) ||
         lower_resize(lowering, step);
}

}  // namespace

View Lowering::view(Term term) {
  if (!term) {
    return {};
  }
  if (term.index >= views_.size() || !views_[term.index]) {
    define(term, builder.constant(trace[term].value));
  }
  return views_[term.index];
}

void Lowering::define(Term term, View view) {
  views_.resize(trace.term_count());
  views_[term.index] = std::move(view);
}

bool Lowering::is_constant(Term term) const {
  return trace[term].value ||
         (term.index < views_.size() && builder.is_constant(views_[term.index]));
}

std::vector<Operand> Lowering::operands(const Trace::Step& step) const {
  std::vector<Operand> result;
  for (const Term input : step.inputs) {
    result.push_back(trace[input]);
  }
  return result;
}

bool has_elements(const Trace& trace, const Trace::Step& step) {
  const auto empty = [&](Term term) { return is_empty(trace, term); };
  return std::none_of(step.inputs.begin(), step.inputs.end(), empty) &&
         std::none_of(step.outputs.begin(), step.outputs.end(), empty);
}

bool is_product(const Trace& trace, const Trace::Step& step) {
  constexpr size_t kHighestConvRank = 5;
  const bool is_conv =
      op_of<Conv>(step) != nullptr && trace[step.inputs[0]].rank() <= kHighestConvRank;
  return (is_conv || op_of<MatMul>(step) != nullptr) && carries_floats(trace, step.inputs[0]) &&
         step.op->spec().accumulator != DType::BFloat16 && has_elements(trace, step);
}

void lower_group(Lowering& lowering, const Group& group, bool kernels) {
  if (group.only_row) {
    lower_only_row(lowering, group);
    return;
  }
  if (!group.earlier.empty() && op_of<MatMul>(*group.head) != nullptr) {
    lower_attention(lowering, group);
    return;
  }
  if (group.head == nullptr) {
    lower_pointwise(lowering, group);
    return;
  }
  if (kernels && lower_chain(lowering, group)) {
    return;
  }
  const Trace::Step& step = *group.head;
  if (kernels && is_product(lowering.trace, step)) {
    (op_of<Conv>(step) != nullptr ? lower_conv : lower_matmul)(lowering, group);
  } else if (!kernels || is_empty(lowering.trace, step.outputs[0]) ||
             !lower_on_kernel(lowering, step)) {
    lower_plainly(lowering, step);
  }
}

}  // namespace plumb
