// What each pointwise function gives for one element.

#include <cmath>
#include <numbers>

#include "ops/math/pointwise.h"
#include "support/error.h"

namespace plumb {
namespace {

using Kind = PointwiseKind;

[[noreturn]] void fail_for_kind() {
  fail(ErrorKind::Unsupported, "this function is not defined for these inputs");
}

double sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

double softplus(double x) {
  return x > 0 ? x + std::log1p(std::exp(-x)) : std::log1p(std::exp(x));
}

double gelu_by_tanh(double x) {
  constexpr double kScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  // (1 + tanh(t)) / 2 is sigmoid(2t), which does not cancel for negative t.
  return x * sigmoid(2 * kScale * (x + 0.044715 * x * x * x));
}

double shrink(double x, double threshold, double bias) {
  if (x < -threshold) {
    return x + bias;
  }
  return x > threshold ? x - bias : 0;
}

double activate(const PointwiseFunction& function, double x) {
  const double alpha = function.alpha;
  const double beta = function.beta;
  switch (function.kind) {
    case Kind::Celu:
      return x > 0 ? x : alpha * std::expm1(x / alpha);
    case Kind::Elu:
      return x > 0 ? x : alpha * std::expm1(x);
    case Kind::Gelu:
      return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case Kind::GeluTanh:
      return gelu_by_tanh(x);
    case Kind::HardSigmoid:
      return std::clamp(alpha * x + beta, 0.0, 1.0);
    case Kind::HardSwish:
      return x * std::clamp(x / 6 + 0.5, 0.0, 1.0);
    case Kind::LeakyRelu:
      return x < 0 ? alpha * x : x;
    case Kind::Mish:
      return x * std::tanh(softplus(x));
    case Kind::Relu:
      return x < 0 ? 0 : x;
    case Kind::Selu:
      return beta * (x > 0 ? x : alpha * std::expm1(x));
    case Kind::Shrink:
      return shrink(x, alpha, beta);
    case Kind::Sigmoid:
      return sigmoid(x);
    case Kind::Softplus:
      return softplus(x);
    case Kind::Softsign:
      return x / (1 + std::abs(x));
    case Kind::Swish:
      return x * sigmoid(alpha * x);
    case Kind::ThresholdedRelu:
      return x > alpha ? x : 0;
    default:
      fail_for_kind();
  }
}

template <typename T>
bool compare(Kind kind, T a, T b) {
  switch (kind) {
    case Kind::Equal:
      return a == b;
    case Kind::Greater:
      return a > b;
    case Kind::GreaterOrEqual:
      return a >= b;
    case Kind::Less:
      return a < b;
    case Kind::LessOrEqual:
      return a <= b;
    default:
      fail_for_kind();
  }
}

/// The functions that C++ writes alike for reals and for integers that wrap.
template <typename T>
T combine_alike(Kind kind, T a, T b) {
  switch (kind) {
    case Kind::Add:
    case Kind::Mean:
    case Kind::Sum:
      return a + b;
    case Kind::Sub:
      return a - b;
    case Kind::Mul:
      return a * b;
    default:
      return compare(kind, a, b) ? 1 : 0;
  }
}

uint64_t wrapping_power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent != 0; exponent >>= 1U, base *= base) {
    result *= (exponent & 1U) != 0 ? base : 1;
  }
  return result;
}

/// The remainder with the sign of the dividend. The least integer over -1 would trap.
int64_t truncated_remainder(int64_t a, int64_t b) {
  return b == 0 || b == -1 ? 0 : a % b;
}

}  // namespace

double apply(const PointwiseFunction& function, double x) {
  switch (function.kind) {
    case Kind::Abs:
      return std::abs(x);
    case Kind::Acos:
      return std::acos(x);
    case Kind::Acosh:
      return std::acosh(x);
    case Kind::Asin:
      return std::asin(x);
    case Kind::Asinh:
      return std::asinh(x);
    case Kind::Atan:
      return std::atan(x);
    case Kind::Atanh:
      return std::atanh(x);
    case Kind::Ceil:
      return std::ceil(x);
    case Kind::Cos:
      return std::cos(x);
    case Kind::Cosh:
      return std::cosh(x);
    case Kind::Erf:
      return std::erf(x);
    case Kind::Exp:
      return std::exp(x);
    case Kind::Floor:
      return std::floor(x);
    case Kind::IsInf:
      return std::isinf(x) ? (x > 0 ? function.alpha : function.beta) : 0;
    case Kind::IsNaN:
      return std::isnan(x) ? 1 : 0;
    case Kind::Log:
      return std::log(x);
    case Kind::Neg:
      return -x;
    case Kind::Not:
      return x == 0 ? 1 : 0;
    case Kind::Reciprocal:
      return 1 / x;
    case Kind::Round:
      return std::nearbyint(x);
    case Kind::Sign:
      return x == 0 || std::isnan(x) ? std::abs(x) : std::copysign(1.0, x);
    case Kind::Sin:
      return std::sin(x);
    case Kind::Sinh:
      return std::sinh(x);
    case Kind::Sqrt:
      return std::sqrt(x);
    case Kind::Tan:
      return std::tan(x);
    case Kind::Tanh:
      return std::tanh(x);
    default:
      return activate(function, x);
  }
}

double combine(Kind kind, double a, double b) {
  switch (kind) {
    case Kind::Div:
      return a / b;
    case Kind::FMod:
      return std::fmod(a, b);
    case Kind::Pow:
      return std::pow(a, b);
    case Kind::PRelu:
      return a > 0 ? a : a * b;
    case Kind::Max:
      return a >= b || std::isnan(a) ? a : b;
    case Kind::Min:
      return a <= b || std::isnan(a) ? a : b;
    default:
      return combine_alike(kind, a, b);
  }
}

uint64_t combine(Kind kind, uint64_t a, uint64_t b) {
  constexpr uint64_t kBits = 64;
  switch (kind) {
    case Kind::Div:
      return b == 0 ? 0 : a / b;
    case Kind::FMod:
    case Kind::Mod:
      return b == 0 ? 0 : a % b;
    case Kind::Pow:
      return wrapping_power(a, b);
    case Kind::PRelu:
      return a;
    case Kind::Max:
      return std::max(a, b);
    case Kind::Min:
      return std::min(a, b);
    case Kind::And:
    case Kind::BitwiseAnd:
      return a & b;
    case Kind::Or:
    case Kind::BitwiseOr:
      return a | b;
    case Kind::Xor:
    case Kind::BitwiseXor:
      return a ^ b;
    case Kind::ShiftLeft:
      return b < kBits ? a << b : 0;
    case Kind::ShiftRight:
      return b < kBits ? a >> b : 0;
    default:
      return combine_alike(kind, a, b);
  }
}

int64_t combine(Kind kind, int64_t a, int64_t b) {
  const auto wrapped = [](Kind operation, int64_t x, int64_t y) {
    return static_cast<int64_t>(
        combine(operation, static_cast<uint64_t>(x), static_cast<uint64_t>(y)));
  };
  switch (kind) {
    case Kind::Div:
      return b == 0 || b == -1 ? wrapped(Kind::Mul, a, b) : a / b;
    case Kind::FMod:
      return truncated_remainder(a, b);
    case Kind::Mod: {
      const int64_t remainder = truncated_remainder(a, b);
      return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
    }
    case Kind::Pow:
      // A negative power truncates to zero, unless the base is 1 or -1.
      return b < 0 && a != 1 && a != -1 ? 0 : wrapped(kind, a, b);
    case Kind::PRelu:
      return a > 0 ? a : wrapped(Kind::Mul, a, b);
    case Kind::Max:
      return std::max(a, b);
    case Kind::Min:
      return std::min(a, b);
    case Kind::ShiftRight:
      return a < 0 ? ~wrapped(kind, ~a, b) : wrapped(kind, a, b);
    case Kind::Greater:
    case Kind::GreaterOrEqual:
    case Kind::Less:
    case Kind::LessOrEqual:
      return compare(kind, a, b) ? 1 : 0;
    default:
      return wrapped(kind, a, b);
  }
}

}  // namespace plumb
