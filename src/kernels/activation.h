#pragma once

// The pointwise programs that most layers end in. They are compiled, and not interpreted, so a
// value passes through two tight loops, and not through one for each instruction. The bits are the
// same.

#include <cstddef>
#include <optional>

#include "kernels/pointwise_program.h"
#include "kernels/region.h"

namespace plumb {

/// `function(x) * factor + addend`, and then quantized. Any of the four steps may be left out.
struct FusedActivation {
  enum class Function { Identity, Sigmoid, Silu, HardSwish, Gelu };

  using Slot = PointwiseProgram::Slot;

  /// Nothing unless the finished program has this form.
  static std::optional<FusedActivation> of(const PointwiseProgram& program);

  /// The instructions that give the operands. Each is an input, or else a constant.
  Slot x = 0;
  std::optional<Slot> factor;
  std::optional<Slot> addend;

  Function function = Function::Identity;
  Gate gate;  ///< HardSwish is `x * clamp(x * inner + offset, 0, height)`.
  std::optional<LevelMap> levels;

  /// Levels to which the values are rounded before that, as on their way into a Concat.
  std::optional<LevelMap> earlier_levels;

  /// Rows of floats. With a mask of zero, every column finds the start of its row. That is not for
  /// `x`.
  struct Operand {
    // Without defaults, since the interpreter declares hundreds of these for each block.
    const float* values;
    int64_t index_mask;
    int64_t row_stride;
  };

  struct Block {
    int64_t rows = 0;
    int64_t columns = 0;
    Operand x{};
    Operand factor{};
    Operand addend{};
    std::byte* results = nullptr;  ///< Floats or, with `levels`, bytes. They may be `x` itself.
    int64_t result_stride = 0;
  };

  /// It touches nothing beyond the columns of a row.
  void run(const Block& block) const;
};

}  // namespace plumb
