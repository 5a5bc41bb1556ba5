#pragma once

#include "ops/array/arguments.h"

namespace plumb {

class TransposeOp final : public PlainOp {
 public:
  explicit TransposeOp(OpReader& reader);

  /// For each axis of the result, the axis of the input that it is.
  std::vector<size_t> permutation(size_t rank) const;

  Traits traits() const override { return {.role = Role::Rearranges}; }
  std::vector<Shape> output_shapes(Operands inputs) const override;
  void evaluate(Inputs inputs, Outputs outputs) const override;

 private:
  PerAxis<size_t> source_axes(size_t rank) const;

  Tensor permutation_;  // absent if the axes are reversed
};

}  // namespace plumb
