#include "engine/vulkan/formula_writer.h"

#include <algorithm>
#include <array>

#include "ops/half_arithmetic.h"

namespace plumb::vulkan {
namespace {

using Instructions = std::vector<PointwiseProgram::Instruction>;

struct Spelling {
  Opcode opcode;
  std::string_view name;
  size_t arity = 1;
  std::string_view name_in_half;  // of the device's own half instruction, if there is one
};

constexpr auto kSpellings = std::to_array<Spelling>({
    {Opcode::Neg, "neg"},
    {Opcode::Abs, "abs"},
    {Opcode::Floor, "floor"},
    {Opcode::Ceil, "ceil"},
    {Opcode::Round, "round"},
    {Opcode::Sqrt, "sqrt", 1, "half_sqrt"},
    {Opcode::Exp, "exp", 1, "half_exp"},
    {Opcode::Log, "log", 1, "half_log"},
    {Opcode::Erf, "erf"},
    {Opcode::Tanh, "tanh"},
    {Opcode::Sigmoid, "sigmoid"},
    {Opcode::Softplus, "softplus"},
    {Opcode::Sin, "sin"},
    {Opcode::Cos, "cos"},
    {Opcode::Atan, "atan"},
    {Opcode::RoundToHalf, "round_to_half"},
    {Opcode::FlushToHalf, "flush_to_half"},
    {Opcode::RoundToBFloat, "round_to_bfloat"},
    {Opcode::RoundToE4M3, "round_to_e4m3"},
    {Opcode::RoundToE5M2, "round_to_e5m2"},
    {Opcode::Add, "add", 2, "half_add"},
    {Opcode::Sub, "sub", 2, "half_sub"},
    {Opcode::Mul, "mul", 2, "half_mul"},
    {Opcode::Div, "div", 2, "half_div"},
    {Opcode::Min, "min", 2},
    {Opcode::Max, "max", 2},
    {Opcode::FractionalPower, "fractional_power", 2},
    {Opcode::Leaky, "leaky", 2},
    {Opcode::Less, "less", 2},
    {Opcode::LessOrEqual, "less_or_equal", 2},
    {Opcode::Equal, "equal", 2},
    {Opcode::Clamp, "clamp", 3},
    {Opcode::Where, "where", 3},
});

/// Null for an input, a constant, or an instruction that has levels.
const Spelling* spelling_of(Opcode opcode) {
  const auto* found = std::ranges::find(kSpellings, opcode, &Spelling::opcode);
  return found == kSpellings.end() ? nullptr : found;
}

bool holds_halves(const FusedFormula& fused, PointwiseProgram::Slot slot) {
  const PointwiseProgram::Instruction& instruction = fused.program().instructions()[slot];
  switch (instruction.opcode) {
    case Opcode::Input:
      return fused.stored_type(instruction.input) == DType::Float16;
    case Opcode::Constant:
      return flush_to_half(instruction.constant[0]) == instruction.constant[0];
    default:
      return instruction.opcode == Opcode::FlushToHalf;
  }
}

/// Half arithmetic is traced as each step and then its flush. Where that step takes halves, and the
/// device has it as a half instruction, this gives the step.
const PointwiseProgram::Instruction* half_step_before(const FusedFormula& fused,
                                                      const PointwiseProgram::Instruction& flush) {
  const Instructions& instructions = fused.program().instructions();
  const PointwiseProgram::Instruction* step = &instructions[flush.arguments[0]];
  if (step->opcode == Opcode::RoundToHalf) {
    step = &instructions[step->arguments[0]];
  }
  const Spelling* spelling = spelling_of(step->opcode);
  const auto is_half = [&](PointwiseProgram::Slot slot) { return holds_halves(fused, slot); };
  return flush.opcode == Opcode::FlushToHalf && spelling != nullptr &&
                 !spelling->name_in_half.empty() && std::ranges::all_of(step->arguments, is_half)
             ? step
             : nullptr;
}

}  // namespace

Value FormulaWriter::add(Call call) {
  formula_.calls.push_back(std::move(call));
  return kFirstCall + static_cast<Value>(formula_.calls.size() - 1);
}

Value FormulaWriter::number(double value) {
  launch_.numbers.push_back(static_cast<float>(value));
  return add({"number", launch_.numbers.size() - 1});
}

Value FormulaWriter::input(const View& view) {
  launch_.operands.push_back(walk_(view));
  return add({"input", launch_.operands.size() - 1, {kRow, kColumn}});
}

Value FormulaWriter::lookup(const View& table, Value positions) {
  launch_.operands.push_back({table});
  return add({"lookup", launch_.operands.size() - 1, {positions}});
}

Value FormulaWriter::call(std::string_view name, std::vector<Value> arguments) {
  return add({name, std::nullopt, std::move(arguments)});
}

Value FormulaWriter::rounded(Value x, DType dtype) {
  if (!is_narrow_float(dtype)) {
    return x;
  }
  return call(dtype == DType::Float16 ? "round_to_half" : "round_to_bfloat", {x});
}

/// The steps of the CPU's kernel, so that the levels are the same.
Value FormulaWriter::map_levels(const PointwiseProgram::Instruction& instruction, Value x) {
  const auto [scale, zero_point, lowest, highest] = instruction.levels;
  if (instruction.opcode == Opcode::Dequantize) {
    return call("mul", {call("sub", {x, number(zero_point)}), number(scale)});
  }
  x = call("clamp", {call("nan_to_zero", {x}), number((lowest - zero_point) * scale),
                     number((highest - zero_point) * scale)});
  x = call("exact_div", {x, number(scale), number(1 / scale)});
  return call("add", {call("round", {x}), number(zero_point)});
}

Value FormulaWriter::append(const FusedFormula& fused, std::optional<Value> start) {
  std::vector<Value> values;
  const auto apply = [&](const PointwiseProgram::Instruction& instruction, bool is_half) {
    const Spelling& spelling = *spelling_of(instruction.opcode);
    std::vector<Value> arguments;
    for (size_t i = 0; i < spelling.arity; ++i) {
      arguments.push_back(values[instruction.arguments[i]]);
    }
    return call(is_half ? spelling.name_in_half : spelling.name, std::move(arguments));
  };
  for (const PointwiseProgram::Instruction& instruction : fused.program().instructions()) {
    if (instruction.opcode == Opcode::Input) {
      values.push_back(start && values.empty() ? *start
                                               : input(fused.sources()[instruction.input]));
    } else if (instruction.opcode == Opcode::Constant) {
      values.push_back(number(instruction.constant[0]));
    } else if (spelling_of(instruction.opcode) == nullptr) {
      values.push_back(map_levels(instruction, values[instruction.arguments[0]]));
    } else {
      const PointwiseProgram::Instruction* in_half = half_step_before(fused, instruction);
      values.push_back(in_half != nullptr ? apply(*in_half, true) : apply(instruction, false));
    }
  }
  return values[fused.result()];
}

Value FormulaWriter::append_tail(Lowering& lowering, Value x, Term term, const Group& group) {
  FusedFormula fused(lowering);
  fused.start_from(term, {});
  fused.add(group.tail);
  return append(fused, x);
}

void FormulaWriter::finish(Value result) {
  formula_.result = result;
  launch_.formulas.push_back(std::move(formula_));
}

Launch pointwise_launch(std::string kernel, const View& result, std::vector<View> sources,
                        const std::function<Value(FormulaWriter&)>& write) {
  sources.push_back(result);
  const AxisOrder order = result.order();
  const Walk walk{result.shape, order, joint_axes(sources, result.shape, order)};
  const Matrix matrix = walk(result);
  Launch launch{.shader = "pointwise",
                .kernel = std::move(kernel),
                .arguments = {matrix.rows(), matrix.columns()},
                .operands = {matrix}};
  launch.cover_result();
  FormulaWriter formula(launch, walk);
  formula.finish(write(formula));
  return launch;
}

}  // namespace plumb::vulkan
