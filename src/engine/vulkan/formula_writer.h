#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/fused_formula.h"
#include "engine/vulkan/launch.h"

namespace plumb::vulkan {

/// Adds a formula to a launch, with the operands and numbers that it reads.
class FormulaWriter {
 public:
  /// The launch must have its shader's own operands, and outlive the writer.
  FormulaWriter(Launch& launch, Walk walk) : launch_(launch), walk_(std::move(walk)) {}

  /// For the inputs that follow, where a reshape has come between.
  void set_walk(Walk walk) { walk_ = std::move(walk); }

  Value number(double value);
  Value input(const View& view);

  /// The elements of a one-dimensional view at these positions.
  Value lookup(const View& table, Value positions);

  Value call(std::string_view name, std::vector<Value> arguments);
  Value rounded(Value x, DType dtype);

  /// `start` stands for the term that the fused formula started from, if it did.
  Value append(const FusedFormula& fused, std::optional<Value> start = {});

  /// `x`, which is the unrounded `term`, and then the pointwise steps of the group.
  Value append_tail(Lowering& lowering, Value x, Term term, const Group& group);

  void finish(Value result);

 private:
  Value add(Call call);
  Value map_levels(const PointwiseProgram::Instruction& instruction, Value x);

  Launch& launch_;
  Walk walk_;
  Formula formula_;
};

/// A launch in which `write` gives each element of `result`. It has as many columns as the result
/// and the `sources` that it reads allow.
Launch pointwise_launch(std::string kernel, const View& result, std::vector<View> sources,
                        const std::function<Value(FormulaWriter&)>& write);

}  // namespace plumb::vulkan
