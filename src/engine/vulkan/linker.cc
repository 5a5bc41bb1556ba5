#include "engine/vulkan/linker.h"

#include <fmt/core.h>

#include <array>
#include <map>
#include <string>
#include <utility>

#include <spirv/unified1/spirv.hpp>

namespace plumb::vulkan {
namespace {

using Words = std::vector<uint32_t>;
using Instruction = std::span<const uint32_t>;

constexpr size_t kHeaderWords = 5;
constexpr size_t kIdBound = 3;

struct Control {
  Words FloatControls::*widths;
  spv::Capability capability;
  spv::ExecutionMode mode;
};

constexpr auto kControls = std::to_array<Control>({
    {&FloatControls::keeps_specials, spv::CapabilitySignedZeroInfNanPreserve,
     spv::ExecutionModeSignedZeroInfNanPreserve},
    {&FloatControls::keeps_subnormals, spv::CapabilityDenormPreserve,
     spv::ExecutionModeDenormPreserve},
    {&FloatControls::rounds_to_even, spv::CapabilityRoundingModeRTE,
     spv::ExecutionModeRoundingModeRTE},
});

uint32_t opcode_of(Instruction instruction) {
  return instruction[0] & spv::OpCodeMask;
}

void append(Words& words, spv::Op opcode, const Words& operands) {
  words.push_back(static_cast<uint32_t>(operands.size() + 1) << spv::WordCountShift | opcode);
  words.insert(words.end(), operands.begin(), operands.end());
}

class Linker {
 public:
  explicit Linker(std::span<const uint32_t> module)
      : output_(module.begin(), module.begin() + kHeaderWords) {
    for (module = module.subspan(kHeaderWords); !module.empty();) {
      const size_t length = module[0] >> spv::WordCountShift;
      survey(instructions_.emplace_back(module.first(length)));
      module = module.subspan(length);
    }
  }

  Words link(std::span<const Formula> formulas, const FloatControls& controls) && {
    std::map<uint32_t, const Formula*> bodies;
    for (const Formula& formula : formulas) {
      bodies[functions_.at(fmt::format("formula_{}", bodies.size()))] = &formula;
    }
    add_capabilities(controls);
    bool has_constants = false;
    const Formula* body = nullptr;
    for (const Instruction instruction : instructions_) {
      const uint32_t opcode = opcode_of(instruction);
      if (opcode == spv::OpFunction) {
        if (!std::exchange(has_constants, true)) {
          add_indices(formulas);
        }
        start_function(instruction);
        body = bodies.contains(instruction[2]) ? bodies[instruction[2]] : nullptr;
      } else if (opcode == spv::OpFunctionParameter) {
        values_.push_back(instruction[2]);
      } else if (opcode == spv::OpReturnValue && body != nullptr) {
        add_body(*body);
        continue;
      }
      output_.insert(output_.end(), instruction.begin(), instruction.end());
      if (opcode == spv::OpEntryPoint) {
        add_modes(instruction[2], controls);
      }
    }
    return std::move(output_);
  }

 private:
  void survey(Instruction instruction) {
    if (opcode_of(instruction) == spv::OpName) {
      // A function's name is followed by the types of its parameters.
      const std::string_view name = reinterpret_cast<const char*>(&instruction[2]);
      if (const size_t end = name.find('('); end != std::string_view::npos) {
        functions_[std::string(name.substr(0, end))] = instruction[1];
      }
    } else if (opcode_of(instruction) == spv::OpTypeInt && instruction[2] == 32 &&
               instruction[3] == 0) {
      uint_type_ = instruction[1];
    }
  }

  uint32_t new_id() { return output_[kIdBound]++; }

  void add_capabilities(const FloatControls& controls) {
    for (const Control& control : kControls) {
      if (!(controls.*control.widths).empty()) {
        append(output_, spv::OpCapability, {control.capability});
      }
    }
  }

  void add_modes(uint32_t entry, const FloatControls& controls) {
    for (const Control& control : kControls) {
      for (const uint32_t width : controls.*control.widths) {
        append(output_, spv::OpExecutionMode, {entry, control.mode, width});
      }
    }
  }

  void add_indices(std::span<const Formula> formulas) {
    for (const Formula& formula : formulas) {
      for (const Call& call : formula.calls) {
        if (call.index && !indices_.contains(*call.index)) {
          append(output_, spv::OpConstant,
                 {uint_type_, indices_[*call.index] = new_id(), *call.index});
        }
      }
    }
  }

  void start_function(Instruction function) {
    result_type_ = function[1];
    values_.clear();
  }

  /// Every instruction gives the type that the formula does.
  void add_body(const Formula& formula) {
    for (const Call& call : formula.calls) {
      Words operands = {result_type_, new_id(), functions_.at(fmt::format("op_{}", call.name))};
      if (call.index) {
        operands.push_back(indices_.at(*call.index));
      }
      for (const Value argument : call.arguments) {
        operands.push_back(values_.at(argument));
      }
      values_.push_back(operands[1]);
      append(output_, spv::OpFunctionCall, operands);
    }
    append(output_, spv::OpReturnValue, {values_.at(formula.result)});
  }

  std::vector<Instruction> instructions_;
  std::map<std::string, uint32_t> functions_;
  uint32_t uint_type_ = 0;

  Words output_;
  std::map<uint32_t, uint32_t> indices_;  // the ids of those constants
  uint32_t result_type_ = 0;
  Words values_;  // the ids of the present function's values
};

}  // namespace

std::vector<uint32_t> link(std::span<const uint32_t> module, std::span<const Formula> formulas,
                           const FloatControls& controls) {
  return Linker(module).link(formulas, controls);
}

}  // namespace plumb::vulkan
