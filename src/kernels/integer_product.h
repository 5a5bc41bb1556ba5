#pragma once

#include <vector>

#include "kernels/integer_results.h"
#include "kernels/integer_weights.h"

namespace plumb {

/// Products C = A B of one shape, laid out as those of a GemmShape are. A is in the scheme's input
/// type and has no padding left to skip. Up to kSlack bytes past a run may be read, if the scheme
/// overreads it or, by channel, the columns are not whole vectors.
struct IntegerProductShape {
  static constexpr int64_t kSlack = 64;

  Extents rows;
  std::vector<int64_t> taps{0};
  int64_t depth = 1;  ///< Of the run at each tap. By channel, it is 1.
  int64_t columns = 0;
  Extents a_matrices;
  Extents b_matrices;
  bool side_by_side = false;

  /// By channel: B was packed for one tap, and serves them all.
  bool repeats_weights = false;
};

/// An exact product, requantized while its sums are still in the cache.
class IntegerProduct {
 public:
  struct Arguments {
    const std::byte* a = nullptr;
    const int32_t* b = nullptr;
    IntegerResults c;
    int32_t zero_point = 0;  ///< Of A, as it is read.
  };

  /// No size may be zero.
  IntegerProduct(const IntegerScheme& scheme, IntegerProductShape shape, Requantization rule,
                 int threads);

  void run(const Arguments& arguments, ThreadPool& pool) const;

  /// On this thread, takes the first `rows` of one product to the rows of C from `first` on.
  void run(const Arguments& arguments, int64_t first, int64_t rows) const;

 private:
  /// As many steps as stay in the cache, and within int32, while a block of rows passes over them.
  struct Slab {
    size_t first_run = 0;
    size_t runs = 0;
    int64_t first_step = 0;
    int64_t steps = 0;
  };

  /// Some rows of one product, and some of its panels.
  struct Task {
    int64_t product = 0;
    int64_t top = 0;
    int64_t rows = 0;
    int64_t result_row = 0;
    int64_t first_panel = 0;
    int64_t end_panel = 0;
  };

  /// One panel's share of a task.
  struct Piece {
    IntegerKernel kernel;
    IntegerBlock block;
    const Arguments& arguments;
    const int32_t* matrix;
    int64_t panel;
  };

  void cut_slabs();
  void cut_matched_slabs();
  void cut_tasks(int threads);
  int64_t first_row(int64_t block) const;
  void run_task(const Arguments& arguments, const Task& task) const;
  void run_slab(Piece& piece, const Slab& slab, int64_t plane) const;
  void find_matched_weights(Piece& piece, const Slab& slab) const;
  int64_t zero_point_factor(const Piece& piece) const;
  void run_narrow(Piece& piece) const;
  void run_wide(Piece& piece) const;

  IntegerScheme scheme_;
  IntegerProductShape shape_;
  Requantization rule_;
  IntegerKernels kernels_;
  IntegerPanels panels_;
  int64_t input_size_;
  int64_t rows_;
  int64_t products_;
  int64_t tallest_ = 0;  // of a block of rows
  int64_t row_blocks_ = 1;
  int64_t column_blocks_ = 1;
  bool is_wide_ = false;
  bool finishes_in_registers_ = false;
  std::vector<IntegerRun> runs_;
  std::vector<Slab> slabs_;
};

}  // namespace plumb
