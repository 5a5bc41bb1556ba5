#pragma once

#include "graph/op.h"

namespace plumb {

class OpReader;

/// A tensor seen as outer x length x inner. A row runs along the middle axis.
struct SoftmaxRows {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;

  /// The axes of the tensor that a row spans.
  std::vector<size_t> axes_in(const Shape& shape) const;
};

/// The `axis` of Softmax and its kin. Before opset 13, a row spans all the later axes too.
class SoftmaxAxis {
 public:
  explicit SoftmaxAxis(OpReader& reader);

  SoftmaxRows rows(const Shape& shape) const;

 private:
  bool spans_the_rest_;
  int64_t axis_;
};

/// A row that holds NaN or +infinity, or nothing but -infinity, comes out as NaN.
class SoftmaxOrLog : public PlainOp {
 public:
  explicit SoftmaxOrLog(OpReader& reader);

  SoftmaxRows rows(const Shape& shape) const { return axis_.rows(shape); }
  bool takes_log() const { return is("LogSoftmax"); }

  std::vector<DType> output_types(InputTypes inputs) const override;
  std::vector<Shape> output_shapes(Operands inputs) const override;
  void evaluate(Inputs inputs, Outputs outputs) const override;

 private:
  SoftmaxAxis axis_;
};

class Softmax final : public SoftmaxOrLog {
 public:
  explicit Softmax(OpReader& reader) : SoftmaxOrLog(reader) {}
};

}  // namespace plumb
