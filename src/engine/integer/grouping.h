#pragma once

// A quantized model is a graph with QuantizeLinear (Q) and DequantizeLinear (DQ) nodes. What stands
// between a DQ and the next Q becomes an integer operator if it is one of these:
//
// - A Conv or MatMul with a constant bias or none, or an average whose divisor is the same
//   everywhere. It absorbs an Add or Mul by a constant for each channel, and then bounds such as
//   Relu and Clip. If no Q follows, its result is float32, and is not rounded to levels.
// - An Add of two tensors of one shape, or a Concat. Both absorb bounds.
// - A pointwise function of one tensor and scalar constants, which becomes a table.
//
// Absorbing stops at a value that has several readers. Levels also pass through MaxPool and the
// operators that only copy elements. Scales and zero points must be constants, and a DQ must give
// float32. Activations have one scale, and weights have one, or one for each output channel. Levels
// have 8 or 16 bits, and constant 4-bit weights run as 8-bit ones.
//
// Everything else runs in floats, as it is written. That includes ConvTranspose, ReduceMean, a
// broadcasting Add, scales by block, 8-bit floats and 4-bit activations.
//
// The same levels in give the same bits out on every processor (kernels/requantization.h). The
// graph as it is written rounds its float sums differently, so a value near a tie may land one
// level away from it. The pointwise steps and the means over images between groups also have the
// same bits on AVX2, AVX-512 and NEON. Other float nodes keep only the promises of engine.h.
//
// An observer is shown every DQ of an activation and every float result, but not a weight's DQ or
// an absorbed node. Integer operators read levels, so they do not notice what it writes to a DQ's
// result.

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
