// The loop that carries out each instruction of a pointwise program on one block.

#if defined(PLUMB_KERNELS_POINTWISE_LOOPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLUMB_KERNELS_POINTWISE_LOOPS_INL_H
#undef PLUMB_KERNELS_POINTWISE_LOOPS_INL_H
#else
#define PLUMB_KERNELS_POINTWISE_LOOPS_INL_H
#endif

#include <array>
#include <utility>

#include "kernels/activation.h"
#include "kernels/float8-inl.h"
#include "kernels/gates-inl.h"
#include "kernels/parallel.h"
#include "kernels/pointwise_program.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {

using Instruction = PointwiseProgram::Instruction;

/// A block of values. A constant has a mask of zero, so that every index finds its one vector.
using Argument = FusedActivation::Operand;

HWY_INLINE Vec truth(hn::Mask<Floats> mask) {
  return hn::IfThenElseZero(mask, splat(1));
}

HWY_INLINE Vec compute(Opcode opcode, Vec a, Vec b, Vec c) {
  // clang-format off
  switch (opcode) {
    case Opcode::Neg: return hn::Neg(a);
    case Opcode::Abs: return hn::Abs(a);
    // Highway's portable forms of these two lose the sign of zero.
    case Opcode::Floor: return hn::CopySign(hn::Floor(a), a);
    case Opcode::Ceil: return hn::CopySign(hn::Ceil(a), a);
    case Opcode::Round: return nearest_integer(a);
    case Opcode::Sqrt: return hn::Sqrt(a);
    case Opcode::Exp: return exp_of(a);
    case Opcode::Log: return log_of(a);
    case Opcode::Erf: return erf_of(a);
    case Opcode::Tanh: return tanh_of(a);
    case Opcode::Sigmoid: return sigmoid_of(a);
    case Opcode::Softplus: return softplus_of(a);
    case Opcode::Sin: return sine_of<0>(a);
    case Opcode::Cos: return sine_of<1>(a);
    case Opcode::Atan: return atan_of(a);
    case Opcode::RoundToHalf: return round_to_half(a);
    case Opcode::FlushToHalf: return without_subnormals(round_to_half(a));
    case Opcode::RoundToBFloat: return round_to_bfloat(a);
    case Opcode::RoundToE4M3: return round_to_float8<Float8E4M3>(a);
    case Opcode::RoundToE5M2: return round_to_float8<Float8E5M2>(a);
    case Opcode::Add: return hn::Add(a, b);
    case Opcode::Sub: return hn::Sub(a, b);
    case Opcode::Mul: return hn::Mul(a, b);
    case Opcode::Div: return hn::Div(a, b);
    case Opcode::Min: return minimum(a, b);
    case Opcode::Max: return maximum(a, b);
    case Opcode::FractionalPower: return fractional_power_of(a, b);
    case Opcode::Leaky: return hn::IfThenElse(hn::Lt(a, splat(0)), hn::Mul(a, b), a);
    case Opcode::Less: return truth(hn::Lt(a, b));
    case Opcode::LessOrEqual: return truth(hn::Le(a, b));
    case Opcode::Equal: return truth(hn::Eq(a, b));
    case Opcode::Clamp: return minimum(maximum(a, b), c);
    case Opcode::Where: return hn::IfThenElse(hn::Eq(a, splat(0)), c, b);
    default: return a;
  }
  // clang-format on
}

/// Where an instruction writes: rows of whole vectors.
struct Target {
  float* values;
  int64_t row_stride;
  int64_t rows;
  int64_t columns;
};

template <Opcode kOpcode>
void compute_block(const Argument& first, const Argument& second, const Argument& third,
                   const Target& target) {
  Argument a = first;
  Argument b = second;
  Argument c = third;
  const auto [values, row_stride, rows, columns] = target;
  if (columns <= 0) {
    return;  // which lets the compiler load a function's constants once, and not for each row
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; i += kLanes) {
      store(compute(kOpcode, load(a.values + (i & a.index_mask)),
                    load(b.values + (i & b.index_mask)), load(c.values + (i & c.index_mask))),
            values + row * row_stride + i);
    }
    a.values += a.row_stride;
    b.values += b.row_stride;
    c.values += c.row_stride;
  }
}

template <Opcode kOpcode>
void map_levels(LevelMap levels, Argument from, Target target) {
  constexpr float kLosesFractions = 0x1.8p23F;
  const StepCounter counter(levels);
  for (int64_t row = 0; row < target.rows; ++row) {
    for (int64_t i = 0; i < target.columns; i += kLanes) {
      Vec x = load(from.values + row * from.row_stride + (i & from.index_mask));
      if constexpr (kOpcode == Opcode::Quantize) {
        x = hn::Add(counter.steps(x), splat(kLosesFractions));
        x = hn::Sub(x, splat(kLosesFractions - levels.zero_point));
      } else {
        x = hn::Mul(hn::Sub(x, splat(levels.zero_point)), splat(levels.scale));
      }
      store(x, target.values + row * target.row_stride + i);
    }
  }
}

template <Opcode kFunction>
void apply_gate(Gate gate, Argument a, Argument b, Target target) {
  for (int64_t row = 0; row < target.rows; ++row) {
    for (int64_t i = 0; i < target.columns; i += kLanes) {
      const Vec x = load(a.values + row * a.row_stride + (i & a.index_mask));
      const Vec value = load(b.values + row * b.row_stride + (i & b.index_mask));
      store(gated<kFunction>(gate, x, value), target.values + row * target.row_stride + i);
    }
  }
}

template <size_t... kOpcodes>
constexpr auto block_functions(std::index_sequence<kOpcodes...> /*opcodes*/) {
  return std::array{&compute_block<static_cast<Opcode>(kOpcodes)>...};
}

inline constexpr auto kBlockFunctions =
    block_functions(std::make_index_sequence<static_cast<size_t>(Opcode::Where) + 1>());

HWY_INLINE void compute_all(const Instruction& instruction, const Argument* slots, Target target) {
  bool rows_touch = target.row_stride == target.columns;
  for (const PointwiseProgram::Slot slot : instruction.arguments) {
    rows_touch = rows_touch && slots[slot].row_stride == (target.columns & slots[slot].index_mask);
  }
  if (rows_touch) {
    target.columns = round_up(std::exchange(target.rows, 1) * target.columns, kLanes);
  }
  const auto& [a, b, c] = instruction.arguments;
  switch (instruction.opcode) {
    case Opcode::Quantize:
      return map_levels<Opcode::Quantize>(instruction.levels, slots[a], target);
    case Opcode::Dequantize:
      return map_levels<Opcode::Dequantize>(instruction.levels, slots[a], target);
    case Opcode::GatedErf:
      return apply_gate<Opcode::Erf>(instruction.gate, slots[a], slots[b], target);
    case Opcode::GatedTanh:
      return apply_gate<Opcode::Tanh>(instruction.gate, slots[a], slots[b], target);
    case Opcode::GatedSigmoid:
      return apply_gate<Opcode::Sigmoid>(instruction.gate, slots[a], slots[b], target);
    default:
      kBlockFunctions[static_cast<size_t>(instruction.opcode)](slots[a], slots[b], slots[c],
                                                               target);
  }
}

}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
