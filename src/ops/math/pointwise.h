#pragma once

#include <optional>

#include "graph/op.h"
#include "ops/op_reader.h"

namespace plumb {

/// Named as ONNX names them. An attribute that chooses between functions gives several kinds.
enum class PointwiseKind {
  // One input.
  Abs,
  Acos,
  Acosh,
  Asin,
  Asinh,
  Atan,
  Atanh,
  BitwiseNot,
  Ceil,
  Celu,  ///< alpha
  Cos,
  Cosh,
  Elu,  ///< alpha
  Erf,
  Exp,
  Floor,
  Gelu,
  GeluTanh,     ///< Gelu with approximate="tanh".
  HardSigmoid,  ///< clamp(alpha * x + beta, 0, 1)
  HardSwish,
  IsInf,  ///< alpha is 1 if +inf counts, and beta if -inf does.
  IsNaN,
  LeakyRelu,  ///< alpha
  Log,
  Mish,
  Neg,
  Not,
  Reciprocal,
  Relu,
  Round,
  Selu,    ///< alpha, and gamma in beta
  Shrink,  ///< lambd in alpha, and bias in beta
  Sigmoid,
  Sign,
  Sin,
  Sinh,
  Softplus,
  Softsign,
  Sqrt,
  Swish,  ///< x * sigmoid(alpha * x)
  Tan,
  Tanh,
  ThresholdedRelu,  ///< alpha

  // Two inputs.
  Add,
  And,
  BitwiseAnd,
  BitwiseOr,
  BitwiseXor,
  Div,
  Equal,
  FMod,  ///< Mod with fmod=1: the sign of the dividend.
  Greater,
  GreaterOrEqual,
  Less,
  LessOrEqual,
  Mod,  ///< The sign of the divisor.
  Mul,
  Or,
  Pow,
  PRelu,
  ShiftLeft,
  ShiftRight,
  Sub,
  Xor,

  // One input or more.
  Max,
  Mean,
  Min,
  Sum,

  Clip,  ///< See PointwiseOp::clip_bounds.
  Where,
};

constexpr bool is_unary(PointwiseKind kind) {
  return kind < PointwiseKind::Add;
}

struct PointwiseFunction {
  PointwiseKind kind = PointwiseKind::Abs;
  float alpha = 0;
  float beta = 0;
};

/// A unary function's value. A truth is 1 or 0.
double apply(const PointwiseFunction& function, double x);

/// A binary or variadic function's value. Mean gives the sum, which is divided at the end.
/// Integers wrap, and dividing one by zero gives zero.
double combine(PointwiseKind kind, double a, double b);
int64_t combine(PointwiseKind kind, int64_t a, int64_t b);
uint64_t combine(PointwiseKind kind, uint64_t a, uint64_t b);

/// Before this opset, Clip's bounds are attributes.
inline constexpr int kClipInputsSince = 11;

/// Infinite on a side that is open. If the lower bound is above the upper, the result is the upper.
struct ClipBounds {
  float lowest;
  float highest;
};

/// Every operator whose role is Pointwise. Floats are computed in double and rounded once. NaN
/// passes through Max, Min, Relu and Clip.
class PointwiseOp final : public PlainOp {
 public:
  explicit PointwiseOp(OpReader& reader);

  const PointwiseFunction& function() const { return function_; }
  PointwiseKind kind() const { return function_.kind; }

  /// A Clip's bounds, from its attributes or its inputs. Nothing if one is not known yet.
  std::optional<ClipBounds> clip_bounds(Operands inputs) const;

  Traits traits() const override;
  std::vector<DType> output_types(InputTypes inputs) const override;
  std::vector<Shape> output_shapes(Operands inputs) const override;
  void evaluate(Inputs inputs, Outputs outputs) const override;

 private:
  /// For Clip, alpha and beta are the bounds that hold where no input gives one.
  PointwiseFunction function_;
};

}  // namespace plumb
