#pragma once

// Pointwise operators, spelled in the instructions of a pointwise program.

#include <functional>

#include "kernels/pointwise_program.h"
#include "ops/trace.h"

namespace plumb {

bool has_formula(const Trace& trace, const Trace::Step& step);

/// Adds a step that has a formula to `program`, with the rounding that its type asks for.
/// `slot_of` gives the slot that holds an input.
PointwiseProgram::Slot add_formula(const Trace& trace, const Trace::Step& step,
                                   const std::function<PointwiseProgram::Slot(Term)>& slot_of,
                                   PointwiseProgram& program);

/// `slot`, rounded if `dtype` is a narrow float.
PointwiseProgram::Slot add_rounding(PointwiseProgram::Slot slot, DType dtype,
                                    PointwiseProgram& program);

}  // namespace plumb
