#pragma once

// How an integer product is computed exactly in 32-bit lanes, and its weights in the form for it.

#include <functional>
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

/// A part of a run, within which MatchedQuads take the elements in any order.
struct MatchedWindow {
  static constexpr int64_t kBytes = 16;

  int64_t first = 0;
  int64_t count = 0;
  int64_t load = 0;  ///< Where the kBytes that are read begin. They hold the window.
};

struct IntegerScheme {
  /// A weight that is split is 256 times its upper plane, plus its lower one.
  static constexpr int kPlaneBits = 8;

  IntegerStep step = IntegerStep::Pairs;
  int64_t planes = 1;
  int64_t most_vectors = 1;  ///< In the width of a panel.

  /// So many steps cannot leave int32, whatever the elements are. Longer sums are kept in int64.
  int64_t safe_steps = 0;

  /// The tiles read the input less `input_offset`, in this type: uint8, int8 or int16.
  DType input_type = DType::Int16;
  int32_t input_offset = 0;

  struct Operands {
    DType input = DType::UInt8;
    int32_t input_zero = 0;
    DType weights = DType::Int8;
    std::span<const int32_t> weight_zeros;
    bool has_constant_weights = false;  ///< If so, packing them may take its time.
    bool by_channel = false;  ///< Each column reads an input of its own, as in a depthwise Conv.

    /// Says whether the weights `have_matched_neighbours`. It is asked only if that matters.
    std::function<bool()> are_paired;
  };

  static IntegerScheme choose(const Operands& operands);

  bool is_matched() const { return step == IntegerStep::MatchedQuads; }
  bool takes_quads() const { return step <= IntegerStep::MatchedQuads; }
  bool is_by_channel() const { return !takes_quads() && step != IntegerStep::Pairs; }
  int64_t terms_per_step() const { return is_by_channel() ? 1 : takes_quads() ? 4 : 2; }

  /// Whether the tiles read past the end of a run of this length.
  bool overreads(int64_t run_length) const {
    return is_matched() ? run_length < MatchedWindow::kBytes : run_length % terms_per_step() != 0;
  }
};

/// Where the parts of one packed matrix lie, in lanes of 32 bits. First comes the int64 sum of each
/// column. Then, for each panel of columns and each plane, a lane for each step and column.
/// Matched steps lie elsewhere, and in their place each panel has the bounds of its windows.
class IntegerPanels {
 public:
  /// The depth of the matrix is `runs` times `run_length`. Zeros fill the last step of each run.
  IntegerPanels(const IntegerScheme& scheme, int64_t runs, int64_t run_length, int64_t columns);

  int64_t count() const { return count_; }
  int64_t steps_per_run() const { return steps_per_run_; }
  int64_t steps() const { return steps_; }

  /// Those of one run, if the scheme is matched.
  const std::vector<MatchedWindow>& windows() const { return windows_; }

  /// No panel is wider than the last.
  int64_t first_column(int64_t panel) const { return first_columns_[static_cast<size_t>(panel)]; }
  int64_t width(int64_t panel) const { return first_column(panel + 1) - first_column(panel); }

  int64_t start(int64_t panel, int64_t plane) const {
    const int64_t columns = first_column(panel) * planes_ + (plane > 0 ? width(panel) : 0);
    return 2 * vectors_ * lanes_ + (bounds_ > 0 ? panel * bounds_ : columns * steps_);
  }

  int64_t size() const { return start(count_, 0); }

 private:
  int64_t lanes_;
  int64_t vectors_;
  int64_t count_;
  int64_t planes_;
  int64_t steps_per_run_;
  int64_t steps_;
  int64_t bounds_ = 0;
  std::vector<int64_t> first_columns_;
  std::vector<MatchedWindow> windows_;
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

  int32_t zero_point(int64_t matrix, int64_t column) const {
    return zero_points[static_cast<size_t>(matrix * columns.size + column) % zero_points.size()];
  }

  /// Where each element of a column lies.
  std::vector<int64_t> depth_offsets() const;

  IntegerPanels panels(const IntegerScheme& scheme) const {
    return {scheme, count_of(depth) / run_length, run_length, columns.size};
  }

  /// Numbers that tell their packing by this scheme from any other of the same elements.
  std::vector<int64_t> description(const IntegerScheme& scheme) const;
};

/// Packs matrices, less their zero points, by any scheme that is not matched.
class IntegerPacker {
 public:
  IntegerPacker(const IntegerScheme& scheme, IntegerMatrices source);

  /// In lanes.
  int64_t size() const { return count_of(source_.matrices) * panels_.size(); }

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
