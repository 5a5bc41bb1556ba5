#pragma once

// How work is cut into workgroups. Every choice follows from the problem's sizes and from what the
// device says of itself. The estimate of cost has not been checked against a real GPU.

#include <string>

#include "engine/vulkan/adapter.h"
#include "engine/vulkan/launch.h"

namespace plumb::vulkan {

struct ProductSizes {
  int64_t matrices = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth_quads = 1;
  bool is_integer = false;
  bool is_half = false;        ///< Both sides are stored as halves.
  bool has_half_sums = false;  ///< Then terms are added one by one, in order.
};

struct Tiling {
  std::string_view shader;
  int64_t workgroups = 0;
  int64_t threads = 0;
  std::vector<int64_t> constants;  ///< From id 5 on.
  bool uses_matrices = false;

  /// Too few tiles would leave the device idle, so their depth may be cut as well.
  int64_t slices = 1;
  int64_t slice_quads = 0;
};

Tiling choose_tiling(const Adapter& adapter, const ProductSizes& sizes);

enum class RowKind : int64_t { Reduce, Softmax, Normalize, RoundToInt8, Summarize, LogSoftmax };

/// A launch of shaders/rows.comp.
Launch rows_launch(const Adapter& adapter, RowKind kind, std::string kernel, const Matrix& result,
                   const Matrix& input);

/// How many threads of shaders/columns.comp share each of `quads` runs of rows.
int64_t choose_lines(const Adapter& adapter, int64_t quads, int64_t run);

}  // namespace plumb::vulkan
