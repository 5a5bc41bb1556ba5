#pragma once

#include "graph/op.h"
#include "ops/nn/window.h"

namespace plumb {

class OpReader;

enum class PoolKind { Max, Average, Lp };

/// MaxPool, AveragePool, LpPool and their global forms. Padding holds no values: a maximum keeps
/// NaN, and is -infinity over no values at all. MaxPool's second output gives the positions.
/// The internal SumPool is an average whose divisor is one.
class Pool final : public PlainOp {
 public:
  explicit Pool(OpReader& reader);

  PoolKind kind() const { return kind_; }
  bool is_global() const { return is_global_; }
  bool count_include_pad() const { return count_include_pad_; }

  /// A global pool has one window, as large as the input.
  Window window(const Shape& input) const;

  /// An average's divisor is the product of this over the axes. What overhangs the padding in ceil
  /// mode never counts.
  int64_t counted_taps(const WindowAxis& axis, int64_t at) const;
  double divisor(const Window& window, int64_t at) const;

  /// The divisor at each place of the result, in float32.
  Tensor divisors(const Window& window) const;

  std::vector<DType> output_types(InputTypes inputs) const override;
  std::vector<Shape> output_shapes(Operands inputs) const override;
  void evaluate(Inputs inputs, Outputs outputs) const override;

 private:
  template <typename T>
  void pool(const Tensor& input, Tensor& output, int64_t* indices) const;

  PoolKind kind_;
  bool is_global_;
  bool is_sum_ = type() == "SumPool";
  WindowRule rule_;
  bool count_include_pad_ = false;
  bool column_major_indices_ = false;
  int64_t power_ = 1;
};

}  // namespace plumb
