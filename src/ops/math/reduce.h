#pragma once

#include "ops/array/arguments.h"

namespace plumb {

enum class ReduceKind { L1, L2, LogSum, LogSumExp, Max, Mean, Min, Prod, Sum, SumSquare };

/// Every operator whose name starts with Reduce. NaN passes through a maximum and a minimum.
class ReduceOp final : public PlainOp {
 public:
  explicit ReduceOp(OpReader& reader);

  ReduceKind kind() const { return kind_; }
  bool keeps_dims() const { return keeps_dims_; }

  /// The axes that are reduced, in rising order. With none, each element is reduced on its own,
  /// so SumSquare still squares it.
  std::vector<size_t> axes(Operands inputs) const;

  Traits traits() const override { return {.shape_inputs = {1}}; }
  std::vector<DType> output_types(InputTypes inputs) const override;
  std::vector<Shape> output_shapes(Operands inputs) const override;
  void evaluate(Inputs inputs, Outputs outputs) const override;

 private:
  PerAxis<bool> reduced_axes(const Tensor& axes, size_t rank) const;

  ReduceKind kind_;
  IntegerList axes_;
  bool keeps_dims_;
  bool no_axes_means_none_;
};

}  // namespace plumb
