#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "kernels/activation.h"
#include "kernels/extents.h"
#include "kernels/pointwise_program.h"
#include "tensor/dtype.h"

namespace plumb {

class ThreadPool;

/// Some rows of a matrix that is nowhere whole. They are padded to whole vectors.
struct PaddedRows {
  float* values = nullptr;
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t stride = 0;
};

/// Where the result of a region goes. `start` and the strides are in elements.
struct PointwiseDestination {
  std::byte* values = nullptr;
  int64_t start = 0;
  int64_t row_stride = 0;

  /// If not null, it holds the region's part of input 0, which is then nowhere whole.
  const float* first_input = nullptr;
  int64_t first_input_stride = 0;

  bool is_padded_input = false;  ///< That input is also the result, and is as PaddedRows are.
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
  DType result_type = DType::Float32;         ///< Or bool, or a quantized type of up to 16 bits.
  int64_t gap = 0;                            ///< Between the rows of the result.
  std::optional<FusedActivation> activation;  ///< If present, it runs in the program's place.

  int64_t offset_in_result(const Region& region) const {
    return region.row * (columns + gap) + region.column;
  }

  /// Finds the program's compiled form, if it has one that suits these inputs and this result.
  void compile();

  void run(const std::byte* const* sources, std::byte* result, ThreadPool& pool) const;
  void run(const std::byte* const* sources, const Region& region,
           const PointwiseDestination& to) const;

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

  /// For a kernel that leaves each part in `values`, since the result is of another type. There
  /// must be a program.
  void run_on(const float* values, int64_t stride, std::byte* result, const Region& region) const {
    pointwise->run(sources, region,
                   {result, pointwise->offset_in_result(region),
                    pointwise->columns + pointwise->gap, values, stride});
  }
};

}  // namespace plumb
