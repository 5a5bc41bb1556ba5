#include "engine/formula.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <optional>

#include "engine/lowering.h"
#include "ops/half_arithmetic.h"
#include "ops/math/pointwise.h"
#include "ops/quantized/quantize.h"

namespace plumb {
namespace {

using Kind = PointwiseKind;
using Slot = PointwiseProgram::Slot;

constexpr size_t kMostInputs = 4;
constexpr double kLargestExponent = 4;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The operators that are one instruction, applied from left to right if there are many inputs.
constexpr auto kInstructions = std::to_array<std::pair<Kind, Opcode>>({
    {Kind::Abs, Opcode::Abs},           {Kind::Add, Opcode::Add},
    {Kind::And, Opcode::Mul},           {Kind::Ceil, Opcode::Ceil},
    {Kind::Cos, Opcode::Cos},           {Kind::Div, Opcode::Div},
    {Kind::Equal, Opcode::Equal},       {Kind::Erf, Opcode::Erf},
    {Kind::Exp, Opcode::Exp},           {Kind::Floor, Opcode::Floor},
    {Kind::Less, Opcode::Less},         {Kind::LessOrEqual, Opcode::LessOrEqual},
    {Kind::Log, Opcode::Log},           {Kind::Max, Opcode::Max},
    {Kind::Min, Opcode::Min},           {Kind::Mul, Opcode::Mul},
    {Kind::Neg, Opcode::Neg},           {Kind::Or, Opcode::Max},
    {Kind::PRelu, Opcode::Leaky},       {Kind::Round, Opcode::Round},
    {Kind::Sigmoid, Opcode::Sigmoid},   {Kind::Sin, Opcode::Sin},
    {Kind::Softplus, Opcode::Softplus}, {Kind::Sqrt, Opcode::Sqrt},
    {Kind::Sub, Opcode::Sub},           {Kind::Sum, Opcode::Add},
    {Kind::Tanh, Opcode::Tanh},         {Kind::Atan, Opcode::Atan},
});

/// Whether the result is always a number that the inputs' type can hold.
bool needs_no_rounding(const PointwiseOp& op) {
  if (op.kind() == Kind::Clip) {
    return std::isinf(op.function().alpha) && std::isinf(op.function().beta);  // no attributes
  }
  constexpr std::array kExact = {Kind::Abs, Kind::Ceil, Kind::Floor, Kind::Max,
                                 Kind::Min, Kind::Neg,  Kind::Relu,  Kind::Where};
  return std::find(kExact.begin(), kExact.end(), op.kind()) != kExact.end();
}

bool is_readable(DType type) {
  return carrier_of(type) == DType::Float32 || type == DType::Bool;
}

/// Such an integer is read as the nearest float32.
bool is_convertible(DType type) {
  return type == DType::UInt8 || type == DType::Int32 || type == DType::Int64;
}

/// Whether an integer operand is known, and so small that no other integer rounds to one of its
/// values.
bool is_small_integers(const Operand& operand) {
  constexpr int64_t kLimit = int64_t{1} << 24;
  if (!operand.value || !is_convertible(operand.dtype)) {
    return false;
  }
  const std::vector<int64_t> values = operand.value.to_int64s();
  return std::all_of(values.begin(), values.end(),
                     [](int64_t value) { return -kLimit < value && value < kLimit; });
}

/// Spells one step. Nothing comes back for a step that has no formula.
class Speller {
 public:
  Speller(const Trace& trace, const Trace::Step& step, const std::function<Slot(Term)>& slot_of,
          PointwiseProgram& program)
      : trace_(trace), step_(step), slot_of_(slot_of), program_(program) {}

  std::optional<Slot> spell() {
    const DType type = trace_.dtype(step_.outputs[0]);
    if (const std::optional<QuantParams> params = quant_params_of(trace_, step_)) {
      return linear_map(*params, type);
    }
    if (!is_readable(type) || step_.inputs.size() > kMostInputs) {
      return std::nullopt;
    }
    if (step_.op->is("Cast")) {
      return cast(trace_.dtype(step_.inputs[0]), type);
    }
    if (step_.op->type() == kFlushToHalf) {
      return op(Opcode::FlushToHalf, input(0));
    }
    const auto* op = op_of<PointwiseOp>(step_);
    if (op == nullptr || !(is_readable(trace_.dtype(step_.inputs[0])) || compares_exactly(*op))) {
      return std::nullopt;
    }
    const std::optional<Slot> result = function(op->function());
    return result && !needs_no_rounding(*op) ? add_rounding(*result, type, program_) : result;
  }

 private:
  Slot input(size_t position) { return slot_of_(step_.inputs[position]); }
  Slot number(double value) { return program_.constant(static_cast<float>(value)); }

  template <typename... Slots>
  Slot op(Opcode opcode, Slots... arguments) {
    return program_.apply(opcode, arguments...);
  }

  Slot add(Slot x, double value) { return op(Opcode::Add, x, number(value)); }
  Slot scale(Slot x, double value) { return op(Opcode::Mul, x, number(value)); }
  Slot is_zero(Slot x) { return op(Opcode::Equal, x, number(0)); }

  Slot input_or(size_t position, float fallback) {
    return InputList<Term>(step_.inputs)[position] ? input(position) : number(fallback);
  }

  /// Masks and one-hot codes compare integers with small constants, which float32 does exactly.
  bool compares_exactly(const PointwiseOp& pointwise) const {
    return trace_.dtype(step_.outputs[0]) == DType::Bool && !is_unary(pointwise.kind()) &&
           (is_small_integers(trace_[step_.inputs[0]]) ||
            is_small_integers(trace_[step_.inputs[1]]));
  }

  std::optional<Slot> cast(DType from, DType to) {
    // A large integer would be rounded twice on its way to bfloat16. In float16 it is infinite.
    if (!is_readable(from) && !(is_convertible(from) && to != DType::BFloat16)) {
      return std::nullopt;
    }
    if (from == to) {
      return input(0);
    }
    return to == DType::Bool ? is_zero(is_zero(input(0))) : add_rounding(input(0), to, program_);
  }

  std::optional<Slot> linear_map(const QuantParams& params, DType type) {
    const LevelMap levels{params.scale, static_cast<float>(params.zero_point),
                          static_cast<float>(params.least), static_cast<float>(params.most)};
    if (is_dequantize(*step_.op)) {
      return add_rounding(op(Opcode::Dequantize, input(0), levels), type, program_);
    }
    if (is_float8(params.type) && is_readable(trace_.dtype(step_.inputs[0]))) {
      return op(params.type == DType::Float8E4M3 ? Opcode::RoundToE4M3 : Opcode::RoundToE5M2,
                op(Opcode::Div, input(0), number(params.scale)));
    }
    const bool is_moderate =
        params.scale >= LevelMap::kLeastScale && params.scale <= LevelMap::kLargestScale;
    if (!is_moderate || !is_readable(trace_.dtype(step_.inputs[0]))) {
      return std::nullopt;
    }
    return op(Opcode::Quantize, input(0), levels);
  }

  Slot over_all_inputs(Opcode opcode) {
    Slot result = input(0);
    for (size_t position = 1; position < step_.inputs.size(); ++position) {
      result = op(opcode, result, input(position));
    }
    return result;
  }

  std::optional<Slot> power() {
    const Tensor& exponent = trace_[step_.inputs[1]].value;
    const double n = exponent && exponent.size() == 1 ? exponent.to_double() : 0;
    if (n == 0 || !(std::abs(n) <= kLargestExponent) || static_cast<float>(n) != n) {
      return std::nullopt;
    }
    const Slot x = input(0);
    if (n == 0.5) {
      // Unlike the root, the power is positive at -0 and at -infinity.
      const Slot is_lowest = op(Opcode::Equal, x, number(-kInfinity));
      return op(Opcode::Abs, op(Opcode::Where, is_lowest, x, op(Opcode::Sqrt, x)));
    }
    if (n != std::floor(n)) {
      return op(Opcode::FractionalPower, x, number(n));
    }
    const Slot base = n < 0 ? op(Opcode::Div, number(1), x) : x;
    Slot result = base;
    for (int factors = 1; factors < std::abs(n); ++factors) {
      result = op(Opcode::Mul, result, base);
    }
    return result;
  }

  Slot sign(Slot x) {
    const Slot signs =
        op(Opcode::Sub, op(Opcode::Less, number(0), x), op(Opcode::Less, x, number(0)));
    return op(Opcode::Where, op(Opcode::Equal, x, x), signs, x);
  }

  Slot is_infinite(Slot x, bool upward, bool downward) {
    const Slot above = scale(op(Opcode::Equal, x, number(kInfinity)), upward ? 1 : 0);
    const Slot below = scale(op(Opcode::Equal, x, number(-kInfinity)), downward ? 1 : 0);
    return op(Opcode::Add, above, below);
  }

  Slot hard_sigmoid(Slot x, double slope, double offset) {
    return op(Opcode::Clamp, add(scale(x, slope), offset), number(0), number(1));
  }

  Slot elu(Slot x, double alpha) {
    // exp(x) - 1 would cancel near zero. With t = tanh(x / 2), it is 2t / (1 - t).
    const Slot t = op(Opcode::Tanh, scale(x, 0.5));
    const Slot below = scale(op(Opcode::Div, t, op(Opcode::Sub, number(1), t)), 2 * alpha);
    return op(Opcode::Where, op(Opcode::Less, number(0), x), x, below);
  }

  Slot gelu_by_tanh(Slot x) {
    constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    const Slot factor = add(scale(op(Opcode::Mul, x, x), kScale * 0.044715), kScale);
    return op(Opcode::Mul, x, op(Opcode::Sigmoid, op(Opcode::Mul, x, factor)));
  }

  std::optional<Slot> activation(const PointwiseFunction& function, Slot x) {
    switch (function.kind) {
      case Kind::Relu:
        return op(Opcode::Max, x, number(0));
      case Kind::Clip:
        return op(Opcode::Clamp, x, input_or(1, function.alpha), input_or(2, function.beta));
      case Kind::LeakyRelu:
        return op(Opcode::Leaky, x, number(function.alpha));
      case Kind::Elu:
        return elu(x, function.alpha);
      case Kind::Selu:
        return scale(elu(x, function.alpha), function.beta);
      case Kind::ThresholdedRelu:
        return op(Opcode::Where, op(Opcode::Less, number(function.alpha), x), x, number(0));
      case Kind::HardSigmoid:
        return hard_sigmoid(x, function.alpha, function.beta);
      case Kind::HardSwish:
        return op(Opcode::Mul, x, hard_sigmoid(x, 1.0 / 6, 0.5));
      case Kind::Gelu:
        return op(Opcode::Mul, scale(x, 0.5),
                  add(op(Opcode::Erf, scale(x, 1 / std::numbers::sqrt2)), 1));
      case Kind::GeluTanh:
        return gelu_by_tanh(x);
      case Kind::Swish:
        return op(Opcode::Mul, x, op(Opcode::Sigmoid, scale(x, function.alpha)));
      case Kind::Mish:
        return op(Opcode::Mul, x, op(Opcode::Tanh, op(Opcode::Softplus, x)));
      case Kind::Softsign:
        return op(Opcode::Div, x, add(op(Opcode::Abs, x), 1));
      default:
        return std::nullopt;
    }
  }

  std::optional<Slot> function(const PointwiseFunction& function) {
    for (const auto& [kind, opcode] : kInstructions) {
      if (kind == function.kind) {
        return is_unary(kind) ? op(opcode, input(0)) : over_all_inputs(opcode);
      }
    }
    switch (function.kind) {
      case Kind::Reciprocal:
        return op(Opcode::Div, number(1), input(0));
      case Kind::Pow:
        return power();
      case Kind::Greater:
        return op(Opcode::Less, input(1), input(0));
      case Kind::GreaterOrEqual:
        return op(Opcode::LessOrEqual, input(1), input(0));
      case Kind::Not:
        return is_zero(input(0));
      case Kind::IsNaN:
        return is_zero(op(Opcode::Equal, input(0), input(0)));
      case Kind::IsInf:
        return is_infinite(input(0), function.alpha != 0, function.beta != 0);
      case Kind::Sign:
        return sign(input(0));
      case Kind::Xor:
        return is_zero(op(Opcode::Equal, input(0), input(1)));
      case Kind::Where:
        return op(Opcode::Where, input(0), input(1), input(2));
      default:
        return activation(function, input(0));
    }
  }

  const Trace& trace_;
  const Trace::Step& step_;
  const std::function<Slot(Term)>& slot_of_;
  PointwiseProgram& program_;
};

}  // namespace

bool has_formula(const Trace& trace, const Trace::Step& step) {
  PointwiseProgram trial;
  const std::function<Slot(Term)> any_slot = [](Term /*term*/) { return Slot{0}; };
  return has_elements(trace, step) && Speller(trace, step, any_slot, trial).spell();
}

Slot add_formula(const Trace& trace, const Trace::Step& step,
                 const std::function<Slot(Term)>& slot_of, PointwiseProgram& program) {
  return Speller(trace, step, slot_of, program).spell().value();
}

Slot add_rounding(Slot slot, DType dtype, PointwiseProgram& program) {
  if (!is_narrow_float(dtype)) {
    return slot;
  }
  return program.apply(dtype == DType::Float16 ? Opcode::RoundToHalf : Opcode::RoundToBFloat, slot);
}

}  // namespace plumb
