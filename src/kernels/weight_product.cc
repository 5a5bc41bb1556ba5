#include "kernels/weight_product.h"

#include "kernels/gemm_strip.h"
#include "kernels/highway_config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/weight_product.cc"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

void finish_row(const Finish& finish, float* sums, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    Vec sum = load_some(sums + i, count - i);
    for (const float* terms : {finish.bias, finish.residual}) {
      if (terms != nullptr) {
        sum = hn::Add(sum, load_some(terms + i, count - i));
      }
    }
    store_some(clamp(sum, splat(finish.low), splat(finish.high)), sums + i, count - i);
  }
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {
namespace {

constexpr int64_t kSlabSize = WeightReader::kSlabDepth * WeightReader::kSlabColumns;

/// With their part of C, so many rows stay in the second-level cache beside a slab.
constexpr int64_t kMostRowsInTask = 192;

/// The sums of one row stay in the first-level cache.
constexpr int64_t kMostColumnsOfOneRow = 4096;

constexpr int64_t kLeastMacsInTask = 32768;
constexpr int64_t kTasksPerThread = 4;

int64_t count_column_blocks(const ProductShape& shape, const WeightReader& reader, int threads) {
  const bool is_one_row = shape.rows.size == 1;
  const int64_t needed =
      divide_up(shape.columns, is_one_row ? kMostColumnsOfOneRow : WeightReader::kSlabColumns);
  const int64_t wanted = threads * (is_one_row && !reader.lies_by_rows() ? kTasksPerThread : 1);
  const int64_t worthwhile = shape.rows.size * shape.depth * shape.columns / kLeastMacsInTask;
  const int64_t most = divide_up(shape.columns, WeightReader::kColumnStep);
  return std::clamp(threads == 1 ? 1 : std::min(round_up(needed, wanted), worthwhile), needed,
                    most);
}

}  // namespace

HWY_EXPORT(finish_row);

void finish_sums(const ProductArguments& arguments, int64_t columns, const Region& region) {
  for (int64_t row = region.row; row < region.row + region.rows; ++row) {
    HWY_DYNAMIC_DISPATCH(finish_row)
    (arguments.finish.from(row * columns, region.column),
     arguments.c + row * columns + region.column, region.columns);
  }
  arguments.epilogue.run(arguments.c, region);
}

WeightProduct::WeightProduct(const ProductShape& shape, std::shared_ptr<const WeightReader> reader,
                             int threads)
    : shape_(shape),
      reader_(std::move(reader)),
      threads_(threads),
      row_blocks_(divide_up(shape.rows.size, kMostRowsInTask)),
      column_blocks_(count_column_blocks(shape, *reader_, threads)) {}

int64_t WeightProduct::scratch_bytes() const {
  return shape_.rows.size == 1 ? 0 : threads_ * kSlabSize * int64_t{sizeof(float)};
}

Region WeightProduct::region_of(int64_t task) const {
  const int64_t steps = divide_up(shape_.columns, WeightReader::kColumnStep);
  const auto first_row = [&](int64_t block) { return block * shape_.rows.size / row_blocks_; };
  const auto first_column = [&](int64_t block) {
    return std::min(block * steps / column_blocks_ * WeightReader::kColumnStep, shape_.columns);
  };
  const int64_t row = first_row(task % row_blocks_);
  const int64_t column = first_column(task / row_blocks_);
  return {row, first_row(task % row_blocks_ + 1) - row, column,
          first_column(task / row_blocks_ + 1) - column};
}

void WeightProduct::multiply_rows(const ProductArguments& arguments, const Region& region,
                                  float* slab) const {
  const int64_t first = region.row * shape_.columns;
  for (int64_t k = 0; k < shape_.depth; k += WeightReader::kSlabDepth) {
    const int64_t depth = std::min(WeightReader::kSlabDepth, shape_.depth - k);
    reader_->unpack(arguments.weights, {k, depth, region.column, region.columns}, slab);
    const bool is_last = k + depth == shape_.depth;
    multiply_strips({.a = arguments.a + region.row * shape_.rows.stride + k,
                     .a_stride = shape_.rows.stride,
                     .rows = region.rows,
                     .depth = depth,
                     .b = slab,
                     .c = arguments.c + first + region.column,
                     .c_stride = shape_.columns,
                     .resumes = k > 0,
                     .finish = is_last ? arguments.finish.from(first, region.column) : Finish()},
                    Panels::of(depth, region.columns));
  }
  arguments.epilogue.run(arguments.c, region);
}

void WeightProduct::run(const ProductArguments& arguments, ThreadPool& pool) const {
  pool.parallel_for(row_blocks_ * column_blocks_, [&](int64_t task, int thread) {
    const Region region = region_of(task);
    if (shape_.rows.size > 1) {
      multiply_rows(arguments, region,
                    reinterpret_cast<float*>(arguments.scratch) + thread * kSlabSize);
      return;
    }
    reader_->multiply_row(arguments.a, arguments.weights, region.column,
                          region.column + region.columns, arguments.c);
    finish_sums(arguments, shape_.columns, region);
  });
}

}  // namespace plumb
#endif
