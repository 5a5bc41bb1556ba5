#pragma once

// Taking tensors apart and joining them.

#include "ops/array/arguments.h"

namespace plumb {

/// The indices that a Slice takes on one axis: start, start + step and so on, `length` in all.
/// With a length under 2, the step is 1.
struct AxisSlice {
  int64_t start = 0;
  int64_t step = 1;
  int64_t length = 0;
};

class SliceOp final : public PlainOp {
 public:
  explicit SliceOp(OpReader& reader);

  /// One for each axis of the input.
  std::vector<AxisSlice> slices(Operands inputs) const;

  Traits traits() const override { return {.role = Role::Picks, .shape_inputs = {1, 2, 3, 4}}; }
  std::vector<DType> output_types(InputTypes inputs) const override;
  std::vector<Shape> output_shapes(Operands inputs) const override;
  void evaluate(Inputs inputs, Outputs outputs) const override;

 private:
  template <typename List>
  PerAxis<AxisSlice> resolve(const Shape& shape, List inputs) const;

  IntegerList starts_;
  IntegerList ends_;
  IntegerList axes_;
  IntegerList steps_;
};

class SplitOp final : public PlainOp {
 public:
  explicit SplitOp(OpReader& reader);

  size_t axis(size_t rank) const { return resolve_axis(axis_, rank); }

  /// Each output's size on that axis.
  std::vector<int64_t> sizes(Operands inputs) const;

  Traits traits() const override { return {.role = Role::Picks, .shape_inputs = {1}}; }
  std::vector<DType> output_types(InputTypes inputs) const override;
  std::vector<Shape> output_shapes(Operands inputs) const override;
  void evaluate(Inputs inputs, Outputs outputs) const override;

 private:
  std::vector<int64_t> even_sizes(const Shape& shape) const;

  int64_t axis_;
  IntegerList sizes_;
};

class ConcatOp final : public PlainOp {
 public:
  explicit ConcatOp(OpReader& reader);

  size_t axis(size_t rank) const { return resolve_axis(axis_, rank); }

  Traits traits() const override { return {.role = Role::Joins}; }
  std::vector<DType> output_types(InputTypes inputs) const override;
  std::vector<Shape> output_shapes(Operands inputs) const override;
  void evaluate(Inputs inputs, Outputs outputs) const override;

 private:
  int64_t axis_;
};

}  // namespace plumb
