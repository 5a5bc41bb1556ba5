#pragma once

#include "kernels/gemm.h"

namespace plumb {

/// A Gemm whose A is one row, as in a step of a decoder or a recurrent layer, with the same bits.
/// Every weight is used once, so a tile would wait for its few sums, and for one stream of memory.
/// This reads several panels side by side.
class RowProduct {
 public:
  static constexpr int kPanelsAtOnce = 4;

  static bool can_run(const GemmShape& shape);

  explicit RowProduct(GemmShape shape);

  void run(const Gemm::Arguments& arguments, ThreadPool& pool) const;

 private:
  GemmShape shape_;
  Panels panels_;
};

}  // namespace plumb
