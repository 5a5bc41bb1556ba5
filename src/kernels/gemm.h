#pragma once

// Strassen's method is not used. One level of it saves only an eighth of the multiplications, and
// needs the sums of the weights, in 1.75 times their memory. It is less accurate, and it mixes the
// rows of a product, so one token's outsized value or NaN would reach another's result.

#include <functional>
#include <span>
#include <vector>

#include "kernels/extents.h"
#include "kernels/finish.h"
#include "kernels/gemm_tile.h"
#include "kernels/panels.h"
#include "kernels/pointwise.h"

namespace plumb {

/// Matrix products C = A B of one shape. A is read where it lies, B is packed in panels, and the
/// products fill one matrix between them.
struct GemmShape {
  Extents rows;                  ///< Where each row of A starts.
  std::vector<int64_t> taps{0};  ///< From there, where each of its runs starts.
  int64_t depth = 0;             ///< The length of a run, which is contiguous.
  int64_t columns = 0;

  /// For a padded convolution: marks, among zeros, the taps of a row that lie inside the input.
  std::function<void(int64_t row, std::span<uint8_t> taps)> mark_inside;

  Extents a_matrices;  ///< For each product, where its A starts.
  Extents b_matrices;  ///< For each product, which packed matrix is its B.

  /// The products lie side by side, as a convolution's groups do, and not one below another.
  bool side_by_side = false;

  /// Each sum is rounded to float16 after every term.
  bool half_sums = false;

  int64_t c_gap = 0;  ///< From the end of one row of the result to the start of the next.
};

/// A product, cut into pieces for the caches and the threads. Every sum takes its terms in order,
/// however the work is cut, so the bits do not depend on the number of threads.
class Gemm {
 public:
  struct Arguments {
    const float* a = nullptr;
    const float* b = nullptr;
    float* c = nullptr;
    Finish finish;
    Epilogue epilogue;
  };

  /// No size may be zero.
  Gemm(GemmShape shape, int threads);

  void run(const Arguments& arguments, ThreadPool& pool) const;

 private:
  /// As much of a panel as stays in the cache while all the rows of a task pass over it.
  struct Slab {
    int64_t tap;
    int64_t taps;
    int64_t start;
    int64_t depth;
  };

  struct Rows;

  void cut_slabs();
  void cut_tasks(int threads);
  void mark_padding();
  int64_t first_row(int64_t tile) const { return tile * rows_ / tiles_; }
  Rows rows_of(int64_t block) const;
  void run_task(const Arguments& arguments, int64_t task) const;
  void run_panel(const Arguments& arguments, const Rows& rows, int64_t product,
                 int64_t panel) const;

  /// Whether each row of A is one run, and they are evenly spaced, as a strip needs.
  bool has_even_rows() const;

  /// These take a tile that stands for all the rows.
  void run_tiles(Tile tile, const Rows& rows, int64_t width, const Slab& slab) const;
  void run_strip(const Tile& tile, const Rows& rows, int64_t columns) const;

  GemmShape shape_;
  TileKernels kernels_;
  Panels panels_;
  int64_t rows_;
  int64_t products_;
  int64_t tiles_;  // down one product
  int64_t row_blocks_ = 1;
  int64_t column_blocks_ = 1;
  std::vector<Slab> slabs_;
  std::vector<uint8_t> inside_;  // by tile and tap
  std::vector<float> zeros_;
};

}  // namespace plumb
