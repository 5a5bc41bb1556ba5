#pragma once

#include "graph/op.h"

namespace plumb {

class OpReader;

/// A stack of products of an m x k matrix and a k x n one. A vector counts as one row on the left,
/// and as one column on the right.
struct MatMulSizes {
  Shape batch;    ///< The leading axes of the result.
  Shape a_batch;  ///< Those of the left input, with the same rank; 1 where it is broadcast.
  Shape b_batch;
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;

  /// For each matrix of the result, which matrix of that input it is made from.
  std::vector<int64_t> a_matrices() const;
  std::vector<int64_t> b_matrices() const;
};

/// NumPy's matmul. Each sum runs along k in order.
class MatMul : public PlainOp {
 public:
  explicit MatMul(OpReader& reader);

  /// Fails if the shapes do not fit.
  static MatMulSizes sizes(const Shape& a, const Shape& b);

  Traits traits() const override;
  std::vector<DType> output_types(InputTypes inputs) const override;
  std::vector<Shape> output_shapes(Operands inputs) const override;
  void evaluate(Inputs inputs, Outputs outputs) const override;
  int64_t macs(Operands inputs) const override;
};

}  // namespace plumb
