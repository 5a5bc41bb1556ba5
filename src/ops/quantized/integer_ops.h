#pragma once

// The operators that Q/DQ groups become. No file holds them, and only the engine makes them. Their
// plain evaluation, in int64, defines what its integer kernels must give, bit for bit.

#include <memory>
#include <vector>

#include "kernels/requantization.h"
#include "ops/nn/pool.h"

namespace plumb {

/// A Conv or a MatMul of two quantized tensors, less their zero points, and then requantized. The
/// channels are a Conv's filters, or the columns of a MatMul, whose second input is not a vector. A
/// third input is a zero point that is known only at run time, and `input_zero` is then 0.
///
/// The sums are exact, and never saturate or wrap. For scales sx, sw and sy, a channel's multiplier
/// is sx * sw / sy and its bias is bias / sy. Both are computed in double and rounded to float32.
class IntegerLayer final : public PlainOp {
 public:
  struct Parameters {
    std::shared_ptr<const PlainOp> product;
    int32_t input_zero = 0;
    std::vector<int32_t> weight_zeros;  ///< One, or one for each channel.
    Requantization rule;
  };

  explicit IntegerLayer(Parameters parameters);

  const Parameters& parameters() const { return parameters_; }

  std::vector<DType> output_types(InputTypes inputs) const override;
  std::vector<Shape> output_shapes(Operands inputs) const override;
  void evaluate(Inputs inputs, Outputs outputs) const override;
  int64_t macs(Operands inputs) const override;

 private:
  Parameters parameters_;
};

/// A maximum of levels over each window or, for an average, the requantized sum of their distances
/// from the zero point. Every window holds at least one level.
class IntegerPool final : public PlainOp {
 public:
  struct Parameters {
    std::shared_ptr<const Pool> pool;
    int32_t input_zero = 0;
    Requantization rule;
  };

  explicit IntegerPool(Parameters parameters);

  const Parameters& parameters() const { return parameters_; }
  bool is_max() const { return parameters_.pool->kind() == PoolKind::Max; }

  std::vector<DType> output_types(InputTypes inputs) const override;
  std::vector<Shape> output_shapes(Operands inputs) const override;
  void evaluate(Inputs inputs, Outputs outputs) const override;

 private:
  Parameters parameters_;
};

/// The sum of two quantized tensors of one shape.
class IntegerAdd final : public PlainOp {
 public:
  explicit IntegerAdd(const QuantizedSum& sum);

  const QuantizedSum& sum() const { return sum_; }

  std::vector<DType> output_types(InputTypes inputs) const override;
  std::vector<Shape> output_shapes(Operands inputs) const override;
  void evaluate(Inputs inputs, Outputs outputs) const override;

 private:
  QuantizedSum sum_;
};

/// Looks each level of its first input up in its second, a table with an entry for every level.
class IntegerTable final : public PlainOp {
 public:
  IntegerTable();

  /// Every value of a type, in the order of a table's entries: that of their bits.
  static Tensor all_levels(DType dtype);

  std::vector<DType> output_types(InputTypes inputs) const override;
  std::vector<Shape> output_shapes(Operands inputs) const override;
  void evaluate(Inputs inputs, Outputs outputs) const override;
};

}  // namespace plumb
