// Reads a program from its result back to its input, to see whether it is a FusedActivation.

#include <bit>

#include "kernels/activation.h"

namespace plumb {
namespace {

using Function = FusedActivation::Function;
using Instruction = PointwiseProgram::Instruction;
using Slot = PointwiseProgram::Slot;

class ActivationReader {
 public:
  explicit ActivationReader(const PointwiseProgram& program)
      : instructions_(program.instructions()), next_(static_cast<Slot>(instructions_.size() - 1)) {}

  std::optional<FusedActivation> read() {
    if (const Instruction& last = instructions_[next_]; last.opcode == Opcode::Quantize) {
      found_.levels = last.levels;
      next_ = last.arguments[0];
      take_rounding();
    }
    found_.addend = take_operand(Opcode::Add);
    if (!take_function()) {
      found_.factor = take_operand(Opcode::Mul);
      take_function();
    }
    found_.x = next_;
    return is(next_, Opcode::Input) ? std::optional(found_) : std::nullopt;
  }

 private:
  bool is(Slot slot, Opcode opcode) const { return instructions_[slot].opcode == opcode; }

  /// If the next instruction is `opcode` of something and an operand, moves on to the something.
  std::optional<Slot> take_operand(Opcode opcode) {
    const auto& arguments = instructions_[next_].arguments;
    for (const size_t side : {1, 0}) {
      const Slot operand = arguments[side];
      const Slot rest = arguments[1 - side];
      const bool is_operand = is(operand, Opcode::Input) || is(operand, Opcode::Constant);
      if (is(next_, opcode) && is_operand && !is(rest, Opcode::Constant)) {
        next_ = rest;
        return operand;
      }
    }
    return std::nullopt;
  }

  void take_rounding() {
    const Instruction& dequantize = instructions_[next_];
    const Instruction& quantize = instructions_[dequantize.arguments[0]];
    if (dequantize.opcode == Opcode::Dequantize && quantize.opcode == Opcode::Quantize &&
        dequantize.levels.scale == quantize.levels.scale &&
        dequantize.levels.zero_point == quantize.levels.zero_point) {
      found_.earlier_levels = quantize.levels;
      next_ = quantize.arguments[0];
    }
  }

  bool take_function() {
    const Instruction& instruction = instructions_[next_];
    const Slot a = instruction.arguments[0];
    const Slot b = instruction.arguments[1];
    const Gate& gate = instruction.gate;
    if (instruction.opcode == Opcode::Mul) {
      return take_hard_swish(a, b) || take_hard_swish(b, a);
    }
    if (instruction.opcode == Opcode::Sigmoid) {
      found_.function = Function::Sigmoid;
      next_ = a;
      return true;
    }
    const bool is_silu = instruction.opcode == Opcode::GatedSigmoid && gate.inner == 1;
    if (is_silu && a != b && is(b, Opcode::Input) && !found_.factor) {
      found_.function = Function::Sigmoid;
      found_.factor = b;
      next_ = a;
      return true;
    }
    if (a != b || !(is_silu || instruction.opcode == Opcode::GatedErf)) {
      return false;
    }
    found_.function = is_silu ? Function::Silu : Function::Gelu;
    found_.gate = gate;
    next_ = a;
    return true;
  }

  bool take_hard_swish(Slot x, Slot branch) {
    const auto& [line, low, high] = instructions_[branch].arguments;
    if (!is(branch, Opcode::Clamp) || !is(low, Opcode::Constant) || !is(high, Opcode::Constant) ||
        std::bit_cast<uint32_t>(number(low)) != 0 || !(number(high) > 0)) {
      return false;
    }
    Gate gate{.height = number(high)};
    Slot rest = line;
    take_number(Opcode::Add, rest, gate.offset);
    take_number(Opcode::Mul, rest, gate.inner);
    if (rest != x) {
      return false;
    }
    found_.function = Function::HardSwish;
    found_.gate = gate;
    next_ = x;
    return true;
  }

  void take_number(Opcode opcode, Slot& slot, float& value) const {
    const auto& arguments = instructions_[slot].arguments;
    if (is(slot, opcode) && is(arguments[1], Opcode::Constant)) {
      value = number(arguments[1]);
      slot = arguments[0];
    }
  }

  float number(Slot slot) const { return instructions_[slot].constant[0]; }

  const std::vector<Instruction>& instructions_;
  Slot next_;
  FusedActivation found_;
};

}  // namespace

std::optional<FusedActivation> FusedActivation::of(const PointwiseProgram& program) {
  return ActivationReader(program).read();
}

}  // namespace plumb
