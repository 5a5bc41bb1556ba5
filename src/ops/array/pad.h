#pragma once

#include <optional>

#include "ops/array/arguments.h"

namespace plumb {

enum class PadMode { Constant, Reflect, Edge, Wrap };

/// A negative amount crops, before anything is padded.
struct AxisPads {
  int64_t before = 0;
  int64_t after = 0;
};

class PadOp final : public PlainOp {
 public:
  explicit PadOp(OpReader& reader);

  PadMode mode() const { return mode_; }

  /// One for each axis of the input.
  std::vector<AxisPads> pads(Operands inputs) const;

  /// What constant mode pads with. Nothing if that is not known yet.
  std::optional<double> value(Operands inputs) const;

  Traits traits() const override { return {.role = Role::Picks, .shape_inputs = {1, 3}}; }
  std::vector<DType> output_types(InputTypes inputs) const override;
  std::vector<Shape> output_shapes(Operands inputs) const override;
  void evaluate(Inputs inputs, Outputs outputs) const override;

 private:
  PadMode mode_;
  IntegerList pads_;
  Tensor value_;  // the attribute of old opsets
};

}  // namespace plumb
