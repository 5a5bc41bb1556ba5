#pragma once

#include <cstddef>
#include <vector>

#include "kernels/extents.h"
#include "kernels/pointwise_program.h"
#include "tensor/dtype.h"

namespace plumb {

class ThreadPool;

/// A rectangle of a matrix.
struct Region {
  int64_t row = 0;
  int64_t rows = 0;
  int64_t column = 0;
  int64_t columns = 0;
};

/// Some rows of a matrix that is nowhere whole. They are padded to whole vectors.
struct PaddedRows {
  float* values = nullptr;
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t stride = 0;
};

/// Where the result of a region goes.
struct PointwiseDestination {
  std::byte* values = nullptr;
  int64_t start = 0;
  int64_t row_stride = 0;
  bool is_padded_input = false;  ///< As PaddedRows are.
};

/// How a program reads one input, for a result that is seen as a matrix.
struct PointwiseInput {
  Extents rows;
  int64_t column_stride = 0;
  DType dtype = DType::Float32;  ///< Or bool, an integer or an 8-bit float, which is converted.
};

/// A program, with the layout of its inputs and of its result.
struct Pointwise {
  PointwiseProgram program;
  std::vector<PointwiseInput> inputs;
  int64_t rows = 0;
  int64_t columns = 0;
  DType result_type = DType::Float32;  ///< Or bool, or a quantized type of up to 16 bits.
  int64_t gap = 0;                     ///< Between the rows of the result.

  void run(const std::byte* const* sources, std::byte* result, ThreadPool& pool) const;

  /// One of `sources` may be `result` itself.
  void run(const std::byte* const* sources, std::byte* result, const Region& region) const;

  /// The rows are both input 0 and the result. It may write anything to their padding.
  void run_in_place(const std::byte* const* sources, const PaddedRows& padded) const;
};

/// What a kernel does to each part of its result while that is still in the cache.
struct Epilogue {
  const Pointwise* pointwise = nullptr;
  const std::byte* const* sources = nullptr;

  void run(float* result, const Region& region) const {
    if (pointwise != nullptr) {
      pointwise->run(sources, reinterpret_cast<std::byte*>(result), region);
    }
  }
};

}  // namespace plumb
