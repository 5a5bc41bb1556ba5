#pragma once

#include <memory>
#include <vector>

#include "engine/lowering.h"

namespace plumb {

/// Applies operators to a trace, substituting integer operators where they can do the work. The
/// original float steps stay in the trace, and run only if something still reads them. The choices
/// depend only on the graph and its shapes, so every run of an engine, observed or not, gives the
/// same bits.
class IntegerGrouping {
 public:
  /// `lowering` is that of `trace`. Unless `is_on`, operators are applied as they are.
  IntegerGrouping(Trace& trace, Lowering& lowering, bool is_on);
  IntegerGrouping(const IntegerGrouping&) = delete;
  IntegerGrouping& operator=(const IntegerGrouping&) = delete;
  ~IntegerGrouping();

  Terms apply(const OpPtr& op, const Terms& inputs);

  /// A new term with the same elements, which groups as `term` does.
  Term copy_of(Term term);

  /// Says that a term has more readers than one.
  void mark_shared(Term term);

  /// Whether the term is fused into an integer operator, and so is computed only for other readers.
  bool is_absorbed(Term term) const;

  /// The original float steps that the step which writes `term` replaces.
  std::vector<size_t> origins(Term term) const;

 private:
  class State;

  Trace& trace_;
  Lowering& lowering_;
  bool is_on_;
  std::unique_ptr<State> state_;  // null until something quantized appears
};

}  // namespace plumb
