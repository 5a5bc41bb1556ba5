#include "kernels/pointwise_program.h"

#include <algorithm>

#include "kernels/pointwise_gates.h"
#include "support/error.h"

namespace plumb {

PointwiseProgram::Slot PointwiseProgram::add(const Instruction& instruction) {
  if (instructions_.size() == kMaxInstructions) {
    fail(ErrorKind::Limit, "a pointwise step has over {} instructions", kMaxInstructions);
  }
  instructions_.push_back(instruction);
  return static_cast<Slot>(instructions_.size() - 1);
}

PointwiseProgram::Slot PointwiseProgram::input(size_t index) {
  return add({.opcode = Opcode::Input, .input = static_cast<uint8_t>(index)});
}

PointwiseProgram::Slot PointwiseProgram::constant(float value) {
  Instruction instruction;
  instruction.constant.fill(value);
  return add(instruction);
}

PointwiseProgram::Slot PointwiseProgram::apply(Opcode opcode, Slot a, Slot b, Slot c) {
  return add({.opcode = opcode, .arguments = {a, b, c}});
}

PointwiseProgram::Slot PointwiseProgram::apply(Opcode opcode, Slot a, const LevelMap& levels) {
  return add({.opcode = opcode, .arguments = {a, a, a}, .levels = levels});
}

void PointwiseProgram::finish(Slot result) {
  if (instructions_[result].opcode == Opcode::Constant) {
    result = apply(Opcode::Max, result, result);  // spreads it over the block
  }
  instructions_.resize(size_t{result} + 1);
  fuse_gates(instructions_);

  std::vector<size_t> last_reader(instructions_.size());
  for (size_t i = 0; i < instructions_.size(); ++i) {
    if (instructions_[i].opcode > Opcode::Constant) {
      for (const Slot argument : instructions_[i].arguments) {
        last_reader[argument] = i;
      }
    }
  }
  // An instruction may write over an argument that it is the last to read.
  std::array<size_t, kMaxRegisters> free_from{};
  for (size_t i = 0; i < instructions_.size(); ++i) {
    if (instructions_[i].opcode == Opcode::Constant) {
      continue;
    }
    auto* chosen =
        std::find_if(free_from.begin(), free_from.end(), [&](size_t from) { return from <= i; });
    if (chosen == free_from.end()) {
      fail(ErrorKind::Limit, "a pointwise step needs over {} registers", kMaxRegisters);
    }
    *chosen = last_reader[i];
    instructions_[i].result_register = static_cast<uint8_t>(chosen - free_from.begin());
  }
}

}  // namespace plumb
