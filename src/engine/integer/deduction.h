#pragma once

#include <unordered_map>
#include <unordered_set>

#include "engine/integer/facts.h"
#include "engine/lowering.h"

namespace plumb::integer {

/// Propagates a `Fact` forward through the steps of a trace, starting at each DequantizeLinear.
class Deduction {
 public:
  /// `lowering` is that of `trace`. It tells which terms are constants.
  Deduction(Trace& trace, Lowering& lowering) : trace_(trace), lowering_(lowering) {}

  /// Deduces facts about the results of step `index`. It may add steps that rearrange the quantized
  /// integers directly.
  void visit(size_t index);

  /// Null if nothing is known.
  const Fact* find(Term term) const;

  /// Says that `copy` has the elements of `term`.
  void note_copy(Term term, Term copy);
  void mark_shared(Term term);

  /// Marks a term that an integer operator may fuse, so that it need not be computed on its own.
  void absorb(Term term) { absorbed_.insert(term.index); }
  bool is_absorbed(Term term) const { return absorbed_.contains(term.index); }

  /// Absent unless it is a constant.
  Tensor constant(Term term) const;

 private:
  using Step = Trace::Step;

  Term original_of(Term term) const;
  const Dequantized* levels_of(Term term) const;
  Term as_levels(Term term);
  void learn_levels(Term term, Dequantized levels);
  void fold_if_parameter(const Step& step);

  void visit_dequantize(const Step& step);
  void visit_product(const Step& step, size_t index);
  void visit_pool(const Step& step, size_t index, Dequantized input);
  void visit_concat(const Step& step, size_t index);
  void visit_movement(const Step& step, Dequantized input);

  bool only_copies(const Step& step) const;
  std::vector<float> channel_values(Term term, const Shape& shape, size_t axis) const;
  std::optional<Bounds> bounds_of(const Step& step, const std::vector<float>& operand) const;

  // These return whether they learnt something of a pointwise step.
  bool extends_group(const Step& step, size_t index, size_t position);
  bool is_function(const Step& step, size_t index);
  bool is_addition(const Step& step, size_t index);

  Trace& trace_;
  Lowering& lowering_;
  std::unordered_map<size_t, Fact> facts_;
  std::unordered_map<size_t, Term> originals_;
  std::unordered_set<size_t> absorbed_;
};

}  // namespace plumb::integer
