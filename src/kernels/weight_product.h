#pragma once

// Matrix products whose weights are never held as packed floats. A step of a decoder uses each
// weight once, so its time is that of reading them: they stay narrow, and are widened in registers.

#include <memory>

#include "kernels/finish.h"
#include "kernels/parallel.h"
#include "kernels/pointwise.h"

namespace plumb {

/// C = A B, where the rows of A are evenly spaced and C is dense. No size may be zero.
struct ProductShape {
  Extent rows;
  int64_t depth = 0;
  int64_t columns = 0;
};

struct ProductArguments {
  const float* a = nullptr;
  const std::byte* weights = nullptr;
  float* c = nullptr;
  std::byte* scratch = nullptr;  ///< As many bytes as the product asks for, on a cache line.
  Finish finish;
  Epilogue epilogue;
};

/// Applies the `finish` and the `epilogue` to complete sums in C, which has so many `columns`.
void finish_sums(const ProductArguments& arguments, int64_t columns, const Region& region);

/// Reads a matrix of weights in the form in which it is held. Every range of columns that it is
/// given starts at a multiple of `kColumnStep`, and every slab at a multiple of `kSlabDepth`.
class WeightReader {
 public:
  static constexpr int64_t kColumnStep = 64;
  static constexpr int64_t kSlabDepth = 128;
  static constexpr int64_t kSlabColumns = 256;

  virtual ~WeightReader() = default;

  /// Writes a slab as floats, in the layout of `Panels::of(slab.rows, slab.columns)`.
  virtual void unpack(const std::byte* weights, const Region& slab, float* to) const = 0;

  /// The columns of `sums` from `begin` to `end`, for one row. Each takes its terms in order.
  virtual void multiply_row(const float* row, const std::byte* weights, int64_t begin, int64_t end,
                            float* sums) const = 0;

  /// Whether a range of columns is a short piece of each row, so that ranges should be few.
  virtual bool lies_by_rows() const { return false; }
};

/// It gives the bits that a `Gemm` gives for the same weights as floats. Several rows share a slab
/// of weights, which is unpacked into the cache.
class WeightProduct {
 public:
  WeightProduct(const ProductShape& shape, std::shared_ptr<const WeightReader> reader, int threads);

  int64_t scratch_bytes() const;
  void run(const ProductArguments& arguments, ThreadPool& pool) const;

 private:
  Region region_of(int64_t task) const;
  void multiply_rows(const ProductArguments& arguments, const Region& region, float* slab) const;

  ProductShape shape_;
  std::shared_ptr<const WeightReader> reader_;
  int threads_;
  int64_t row_blocks_;
  int64_t column_blocks_;
};

}  // namespace plumb
