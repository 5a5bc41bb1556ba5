// Finds x * f(x) among a program's instructions, however a model has spelled it.

#include "kernels/pointwise_gates.h"

#include <optional>

namespace plumb {
namespace {

using Instruction = PointwiseProgram::Instruction;
using Slot = PointwiseProgram::Slot;

bool takes_arguments(const Instruction& instruction) {
  return instruction.opcode > Opcode::Constant;
}

std::optional<Opcode> gated_form(Opcode function) {
  switch (function) {
    case Opcode::Erf:
      return Opcode::GatedErf;
    case Opcode::Tanh:
      return Opcode::GatedTanh;
    case Opcode::Sigmoid:
      return Opcode::GatedSigmoid;
    default:
      return std::nullopt;
  }
}

class GateFinder {
 public:
  explicit GateFinder(std::vector<Instruction>& instructions)
      : instructions_(instructions), readers_(instructions.size()) {
    for (const Instruction& instruction : instructions) {
      const auto& [a, b, c] = instruction.arguments;
      if (takes_arguments(instruction)) {
        ++readers_[a];
        readers_[b] += b != a ? 1 : 0;
        readers_[c] += c != a && c != b ? 1 : 0;
      }
    }
  }

  void run() {
    for (Instruction& instruction : instructions_) {
      const Slot a = instruction.arguments[0];
      const Slot b = instruction.arguments[1];
      if (instruction.opcode != Opcode::Mul || a == b) {
        continue;
      }
      for (const auto& found : {scaled_gate(a, b), scaled_gate(b, a), gate(a, b), gate(b, a)}) {
        if (found) {
          instruction = *found;
          break;
        }
      }
    }
  }

 private:
  bool is_constant(Slot slot) const { return instructions_[slot].opcode == Opcode::Constant; }

  /// If `slot` is `opcode` of something and a constant, and has no other reader, moves `slot` to
  /// the one and sets `constant` to the other.
  bool peel(Opcode opcode, Slot& slot, float& constant) const {
    const Instruction& instruction = instructions_[slot];
    if (instruction.opcode != opcode || readers_[slot] != 1) {
      return false;
    }
    const bool is_first = opcode != Opcode::Div && is_constant(instruction.arguments[0]);
    const Slot number = instruction.arguments[is_first ? 0 : 1];
    if (!is_constant(number)) {
      return false;
    }
    constant = instructions_[number].constant[0];
    slot = instruction.arguments[is_first ? 1 : 0];
    return true;
  }

  std::optional<Instruction> gate(Slot branch, Slot value) const {
    Gate gate;
    const bool is_scaled = peel(Opcode::Mul, branch, gate.height);
    const bool is_raised = peel(Opcode::Add, branch, gate.offset);
    const std::optional<Opcode> opcode = gated_form(instructions_[branch].opcode);
    if (!opcode || readers_[branch] != 1 || is_constant(value)) {
      return std::nullopt;
    }
    if (opcode != Opcode::GatedSigmoid) {
      peel(Opcode::Mul, value, gate.weight);
    } else if (is_scaled || is_raised) {
      return std::nullopt;
    }
    Slot x = instructions_[branch].arguments[0];
    gate.divides = !peel(Opcode::Mul, x, gate.inner) && peel(Opcode::Div, x, gate.inner);
    return Instruction{.opcode = *opcode, .arguments = {x, value, value}, .gate = gate};
  }

  std::optional<Instruction> scaled_gate(Slot slot, Slot factor) const {
    Instruction gated = instructions_[slot];
    const bool has_factors = gated.opcode == Opcode::GatedErf || gated.opcode == Opcode::GatedTanh;
    if (!has_factors || gated.gate.outer != 1 || readers_[slot] != 1 || !is_constant(factor)) {
      return std::nullopt;
    }
    gated.gate.outer = instructions_[factor].constant[0];
    return gated;
  }

  std::vector<Instruction>& instructions_;
  std::vector<int> readers_;
};

void drop_unread(std::vector<Instruction>& instructions) {
  std::vector<bool> is_read(instructions.size());
  is_read.back() = true;
  for (size_t i = instructions.size(); i-- > 0;) {
    for (const Slot argument : instructions[i].arguments) {
      is_read[argument] = is_read[argument] || (is_read[i] && takes_arguments(instructions[i]));
    }
  }
  std::vector<Instruction> kept;
  std::vector<Slot> places;
  for (size_t i = 0; i < instructions.size(); ++i) {
    places.push_back(static_cast<Slot>(kept.size()));
    if (is_read[i]) {
      for (Slot& argument : kept.emplace_back(instructions[i]).arguments) {
        argument = places[argument];
      }
    }
  }
  instructions = std::move(kept);
}

}  // namespace

void fuse_gates(std::vector<Instruction>& instructions) {
  GateFinder(instructions).run();
  drop_unread(instructions);
}

}  // namespace plumb
