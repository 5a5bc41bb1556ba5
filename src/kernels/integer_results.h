#pragma once

#include "kernels/pointwise.h"
#include "kernels/requantization.h"

namespace plumb {

/// Where an integer layer writes: a dense matrix, with a column for each channel. With an epilogue,
/// the layer's rule gives floats, which wait in a small scratch for the program to finish them.
struct IntegerResults {
  std::byte* values = nullptr;
  Epilogue epilogue;

  /// Where the layer's rule should put `region` of a matrix with so many columns. `scratch` has the
  /// region's rows, `stride` apart, as its sums do. It may be those sums.
  SumBlock place(const Requantization& rule, const Region& region, int64_t columns, void* scratch,
                 int64_t stride) const {
    if (epilogue.pointwise != nullptr) {
      return {region.rows, region.columns, stride, region.column, static_cast<std::byte*>(scratch),
              stride};
    }
    const auto size = static_cast<int64_t>(size_of(rule.dtype));
    return {region.rows,
            region.columns,
            stride,
            region.column,
            values + (region.row * columns + region.column) * size,
            columns};
  }

  /// Call it once that place is filled.
  void finish(const Region& region, const SumBlock& place) const {
    if (epilogue.pointwise != nullptr) {
      epilogue.run_on(reinterpret_cast<const float*>(place.results), place.result_stride, values,
                      region);
    }
  }
};

}  // namespace plumb
