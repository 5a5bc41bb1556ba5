#include "engine/lowering.h"

#include <algorithm>

#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"

namespace plumb {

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
  const auto empty = [&](Term term) { return term && element_count(trace.shape(term)) == 0; };
  return std::none_of(step.inputs.begin(), step.inputs.end(), empty) &&
         std::none_of(step.outputs.begin(), step.outputs.end(), empty);
}

bool carries_floats(const Trace& trace, Term term) {
  return carrier_of(trace.dtype(term)) == DType::Float32;
}

bool is_product(const Trace& trace, const Trace::Step& step) {
  constexpr size_t kHighestConvRank = 5;
  const bool is_conv =
      op_of<Conv>(step) != nullptr && trace[step.inputs[0]].rank() <= kHighestConvRank;
  return (is_conv || op_of<MatMul>(step) != nullptr) && carries_floats(trace, step.inputs[0]) &&
         step.op->spec().accumulator != DType::BFloat16 && has_elements(trace, step);
}

}  // namespace plumb
