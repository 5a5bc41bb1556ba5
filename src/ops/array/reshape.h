#pragma once

#include "graph/op.h"

namespace plumb {

/// An operator whose result is its first input's elements, in the same order and type, under some
/// shape: Identity, Reshape, Flatten, Squeeze and Unsqueeze. It needs no copy.
class ReshapingOp : public PlainOp {
 public:
  using PlainOp::PlainOp;

  Traits traits() const final { return {.role = Role::Rearranges, .shape_inputs = {1}}; }
  void evaluate(Inputs inputs, Outputs outputs) const final;
};

}  // namespace plumb
