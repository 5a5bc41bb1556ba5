#pragma once

#include "graph/op.h"

namespace plumb {

class OpReader;

/// Standardizes each row, which spans the axes from `axis` on, then applies a scale and an optional
/// bias. Those two may have any shape that broadcasts to the input's. The optional outputs are each
/// row's mean and the reciprocal of its standard deviation.
class LayerNormalization final : public PlainOp {
 public:
  explicit LayerNormalization(OpReader& reader);

  size_t axis(size_t rank) const { return resolve_axis(axis_, rank); }
  float epsilon() const { return epsilon_; }

  Traits traits() const override { return {.normalizes = true}; }
  std::vector<DType> output_types(InputTypes inputs) const override;
  std::vector<Shape> output_shapes(Operands inputs) const override;
  void evaluate(Inputs inputs, Outputs outputs) const override;

 private:
  int64_t axis_;
  float epsilon_;
  DType statistics_type_;
};

}  // namespace plumb
