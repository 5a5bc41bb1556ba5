#pragma once

// One run of a shader, as a lowering describes it. shaders/common.glsl is the other side of this.

#include <string>
#include <vector>

#include "engine/view.h"
#include "engine/vulkan/linker.h"

namespace plumb::vulkan {

/// A tensor as shaders see it. The last axes of the view are its columns, and the others its rows.
struct Matrix {
  View view;
  size_t column_axes = 1;

  /// If not 0, quads of columns are counted from every multiple of this, as in each group of a
  /// convolution.
  int64_t run = 0;

  size_t row_axes() const { return view.rank() - column_axes; }
  int64_t rows() const { return count_of(view.extents(0, row_axes())); }
  int64_t columns() const { return count_of(view.extents(row_axes(), view.rank())); }
};

/// How a shader walks a result, and with it every tensor that is broadcast to that.
struct Walk {
  Shape shape;
  AxisOrder order;
  size_t column_axes = 1;
  int64_t run = 0;

  Matrix operator()(const View& view) const {
    return {view.broadcast_to(shape).permuted(order), column_axes, run};
  }
};

struct Launch {
  static constexpr uint32_t kMostOperands = 16;
  static constexpr size_t kMostNumbers = 256;
  static constexpr size_t kMostRowAxes = 9;
  static constexpr uint32_t kMostThreads = 256;

  /// A thread's loops take at most about this many turns. Beyond 65,535 lavapipe leaves them
  /// without a word, and a real GPU would be left idle by such a shader.
  static constexpr int64_t kMostTurns = 16384;

  std::string_view shader;
  std::string kernel;  ///< What a profile calls it.
  int64_t macs = 0;
  int64_t workgroups = 0;
  int64_t threads = 0;
  bool needs_full_subgroups = false;

  std::vector<int64_t> constants;  ///< Specialization constants, from id 1 on.
  std::vector<int64_t> arguments;  ///< The 32-bit fields of the shader's `Arguments`.
  std::vector<Matrix> operands;    ///< The result first. Others may be absent.
  std::vector<Formula> formulas;
  std::vector<float> numbers;

  /// For a shader in which each thread takes four columns of one row.
  void cover(int64_t rows, int64_t columns);
  void cover_result() { cover(operands[0].rows(), operands[0].columns()); }
};

/// The specialization constant that tells a shader an operand's type and how to reach it.
uint32_t form_of(const Matrix& operand);

/// The uniform block of a launch whose operands lie as they will on the device.
std::vector<std::byte> parameters_of(const Launch& launch);

}  // namespace plumb::vulkan
