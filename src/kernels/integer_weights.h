#pragma once

// How an integer product is computed exactly in 32-bit lanes, and its weights in the form for it.

#include <vector>

#include "kernels/extents.h"
#include "kernels/integer_tile.h"
#include "tensor/dtype.h"

namespace plumb {

class ThreadPool;

/// The least value of an integer type of 8 or 16 bits.
constexpr int32_t lowest_level(DType type) {
  return type == DType::Int8 ? INT8_MIN : type == DType::Int16 ? INT16_MIN : 0;
}

struct IntegerScheme {
  /// A weight that is split is 256 times its upper plane, plus its lower one.
  static constexpr int kPlaneBits = 8;

  IntegerStep step = IntegerStep::Pairs;
  int64_t planes = 1;

  /// So many steps cannot leave int32, whatever the elements are. Longer sums are kept in int64.
  int64_t safe_steps = 0;

  /// The tiles read the input less `input_offset`, in this type: uint8 or int16.
  DType input_type = DType::Int16;
  int32_t input_offset = 0;

  /// `weight_zeros` are the weights' zero points. With `by_channel`, each column reads an input of
  /// its own, as in a depthwise convolution.
  static IntegerScheme choose(DType input, int32_t input_zero, DType weights,
                              const std::vector<int32_t>& weight_zeros, bool by_channel);

  bool is_by_channel() const { return step != IntegerStep::Quads && step != IntegerStep::Pairs; }
  int64_t terms_per_step() const {
    return is_by_channel() ? 1 : step == IntegerStep::Quads ? 4 : 2;
  }
};

/// Where the parts of one packed matrix lie, in lanes of 32 bits. First comes the int64 sum of each
/// column. Then, for each panel of columns and each plane, a lane for each step and column.
class IntegerPanels {
 public:
  /// The depth of the matrix is `runs` times `run_length`. Zeros fill the last step of each run.
  IntegerPanels(const IntegerScheme& scheme, int64_t runs, int64_t run_length, int64_t columns);

  int64_t lanes() const { return lanes_; }
  int64_t count() const { return count_; }
  int64_t steps_per_run() const { return steps_per_run_; }
  int64_t steps() const { return steps_; }

  /// No panel is wider than the last.
  int64_t first_column(int64_t panel) const { return first_columns_[static_cast<size_t>(panel)]; }
  int64_t width(int64_t panel) const { return first_column(panel + 1) - first_column(panel); }

  int64_t start(int64_t panel, int64_t plane) const {
    return 2 * vectors_ * lanes_ + (first_column(panel) * planes_ + plane * width(panel)) * steps_;
  }

  int64_t size() const { return start(count_, 0); }

 private:
  int64_t lanes_;
  int64_t vectors_;
  int64_t count_;
  int64_t planes_;
  int64_t steps_per_run_;
  int64_t steps_;
  std::vector<int64_t> first_columns_;
};

/// Matrices of integers, where they lie.
struct IntegerMatrices {
  DType dtype = DType::Int8;
  Extents matrices;
  Extents depth;
  int64_t run_length = 1;  ///< A divisor of the depth.
  Extent columns;

  /// One for all, one for each column, or one for each column of each matrix.
  std::vector<int32_t> zero_points;
};

/// Packs matrices, less their zero points.
class IntegerPacker {
 public:
  IntegerPacker(const IntegerScheme& scheme, IntegerMatrices source);

  /// In lanes.
  int64_t size() const { return count_of(source_.matrices) * panels_.size(); }

  /// Numbers that tell this packing from any other of the same elements.
  std::vector<int64_t> description() const;

  void run(const std::byte* from, int32_t* to, ThreadPool& pool) const;

 private:
  template <typename Level, typename Term>
  void pack_panel(const Level* from, int32_t* to, int64_t matrix, int64_t panel) const;

  IntegerScheme scheme_;
  IntegerMatrices source_;
  IntegerPanels panels_;
  std::vector<int64_t> depth_offsets_;
};

}  // namespace plumb
