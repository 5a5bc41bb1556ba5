#pragma once

#include "graph/op.h"
#include "ops/op_reader.h"

namespace plumb {

/// ArgMax and ArgMin. For both, a NaN wins.
class ArgExtreme final : public PlainOp {
 public:
  explicit ArgExtreme(OpReader& reader);

  size_t axis(size_t rank) const;
  bool seeks_largest() const { return is("ArgMax"); }
  bool prefers_last() const { return prefers_last_; }

  Traits traits() const override { return {.role = Role::Selects}; }
  std::vector<DType> output_types(InputTypes inputs) const override;
  std::vector<Shape> output_shapes(Operands inputs) const override;
  void evaluate(Inputs inputs, Outputs outputs) const override;

 private:
  int64_t axis_;
  bool keeps_dims_;
  bool prefers_last_;
};

}  // namespace plumb
