#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace plumb {

/// Everything is computed in float32. True and false are 1 and 0.
enum class Opcode : uint8_t {
  Input,
  Constant,

  Neg,
  Abs,
  Floor,
  Ceil,
  Round,
  Sqrt,
  Exp,
  Log,
  Erf,
  Tanh,
  Sigmoid,
  Softplus,
  Sin,
  Cos,
  Atan,
  RoundToHalf,
  FlushToHalf,  ///< The same, and then subnormals become zero.
  RoundToBFloat,
  RoundToE4M3,  ///< These two saturate.
  RoundToE5M2,

  Add,
  Sub,
  Mul,
  Div,
  Min,
  Max,
  FractionalPower,  ///< For an exponent that is no integer, and at most 4 from zero.
  Leaky,            ///< a < 0 ? a * b : a
  Less,
  LessOrEqual,
  Equal,

  Clamp,  ///< a, raised to b and then lowered to c
  Where,  ///< a ? b : c

  Quantize,  ///< To a level, as QuantizeLinear does.
  Dequantize,

  GatedErf,  ///< As a Gate says.
  GatedTanh,
  GatedSigmoid,  ///< The same, with only an inner constant.
};

/// ((f(a * inner) + offset) * height) * (b * weight) * outer, with every operation rounded. The
/// defaults change nothing.
struct Gate {
  bool divides = false;  ///< By the inner constant.
  float inner = 1;
  float offset = -0.0F;
  float height = 1;
  float weight = 1;
  float outer = 1;
};

/// The levels of a quantized tensor.
struct LevelMap {
  /// Between these scales, a product with the reciprocal can be corrected to the exact quotient.
  static constexpr float kLeastScale = 0x1p-60F;
  static constexpr float kLargestScale = 0x1p60F;

  float scale = 1;
  float zero_point = 0;
  float lowest = 0;
  float highest = 0;
};

/// A formula over arrays, as a list of instructions that each read earlier ones. It is interpreted
/// on blocks that fit the L1 cache, so the choice of instruction is made once for hundreds of
/// elements, and what lies between two instructions never travels to memory.
class PointwiseProgram {
 public:
  static constexpr size_t kMaxInstructions = 255;
  static constexpr size_t kMaxRegisters = 32;
  static constexpr size_t kWidestVector = 16;

  /// An instruction's place in the program, which stands for its result.
  using Slot = uint8_t;

  struct Instruction {
    Opcode opcode = Opcode::Constant;
    std::array<Slot, 3> arguments{};  ///< Those that it does not take repeat the last that it does.
    uint8_t input = 0;
    uint8_t result_register = 0;
    LevelMap levels;
    Gate gate;
    std::array<float, kWidestVector> constant{};  ///< The same number in every lane.
  };

  Slot input(size_t index);
  Slot constant(float value);
  Slot apply(Opcode opcode, Slot a) { return apply(opcode, a, a); }
  Slot apply(Opcode opcode, Slot a, Slot b) { return apply(opcode, a, b, b); }
  Slot apply(Opcode opcode, Slot a, Slot b, Slot c);
  Slot apply(Opcode opcode, Slot a, const LevelMap& levels);

  /// Makes `result` the last instruction, merges those that can be, and assigns the registers.
  void finish(Slot result);

  const std::vector<Instruction>& instructions() const { return instructions_; }

 private:
  Slot add(const Instruction& instruction);

  std::vector<Instruction> instructions_;
};

}  // namespace plumb
