#pragma once

#include "ops/array/arguments.h"

namespace plumb {

class GatherOp final : public PlainOp {
 public:
  explicit GatherOp(OpReader& reader);

  size_t axis(size_t rank) const { return resolve_axis(axis_, rank); }

  Traits traits() const override { return {.role = Role::Picks}; }
  std::vector<DType> output_types(InputTypes inputs) const override;
  std::vector<Shape> output_shapes(Operands inputs) const override;
  void evaluate(Inputs inputs, Outputs outputs) const override;

 private:
  int64_t axis_;
};

/// What Gather gives: the slices of `x` along `axis` that `indices` names.
Tensor take(const Tensor& x, size_t axis, const Tensor& indices);

}  // namespace plumb
