#pragma once

#include <cstddef>
#include <vector>

#include "kernels/extents.h"

namespace plumb {

class ThreadPool;

/// One axis of a copy. Strides are in elements.
struct CopyAxis {
  int64_t size = 1;
  int64_t from_stride = 0;
  int64_t to_stride = 0;
};

/// Copies between any two layouts: transposes, slices, broadcasts and the parts of a concatenation.
/// It is worked as matrices, whose columns are contiguous in the destination and, for a transpose,
/// whose rows are contiguous in the source.
class StridedCopy {
 public:
  /// `element_size` is 1, 2, 4 or 8.
  StridedCopy(size_t element_size, std::vector<CopyAxis> axes);

  void run(const std::byte* from, std::byte* to, ThreadPool& pool) const;

 private:
  int64_t element_size_;
  Extents from_matrices_;
  Extents to_matrices_;
  CopyAxis rows_;
  CopyAxis columns_;
  int64_t piece_rows_ = 1;
  int64_t piece_columns_ = 1;
};

}  // namespace plumb
