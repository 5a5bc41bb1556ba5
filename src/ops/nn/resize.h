#pragma once

#include "graph/op.h"
#include "ops/nn/resize_taps.h"

namespace plumb {

class OpReader;

/// Resize, and Upsample, its older form. Interpolated integers round to nearest, and saturate.
class Resize final : public PlainOp {
 public:
  explicit Resize(OpReader& reader);

  /// One table for each axis of the input.
  std::vector<ResizeTaps> taps(Operands inputs) const;

  Traits traits() const override;
  std::vector<DType> output_types(InputTypes inputs) const override;
  std::vector<Shape> output_shapes(Operands inputs) const override;
  void evaluate(Inputs inputs, Outputs outputs) const override;

 private:
  enum class Aspect { Stretch, NotLarger, NotSmaller };

  /// Whether the inputs are data and scales, and not data, region, scales and sizes.
  bool has_old_inputs() const;
  void read_filter(OpReader& reader);

  std::vector<ResizeExtent> extents(Operands inputs) const;
  void apply_sizes(const std::vector<int64_t>& sizes, std::vector<ResizeExtent*>& chosen) const;

  InterpolationFilter filter_;
  Aspect aspect_ = Aspect::Stretch;
  float extrapolation_value_ = 0;
  std::vector<int64_t> axes_;
  Tensor fixed_scales_;  // an attribute before opset 9
};

}  // namespace plumb
