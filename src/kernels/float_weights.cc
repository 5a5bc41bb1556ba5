#include "kernels/float_weights.h"

#include "kernels/highway_config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/float_weights.cc"
#include <hwy/foreach_target.h>

#include "kernels/weight_reading-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

/// Float16 weights, to be read with their subnormals as zero.
struct FlushedHalf {
  Float16 value;
};

using HWY_NAMESPACE::load_widened;

HWY_INLINE Vec load_widened(const FlushedHalf* from) {
  return without_subnormals(load_widened(&from->value));
}

HWY_INLINE void prefetch(const void* address) {
  __builtin_prefetch(address, 0, 2);
}

/// For a matrix whose columns are neighbours. The sums stay in the cache while the rows stream by.
template <typename Weight>
class RowMajorReader final : public WeightReader {
 public:
  explicit RowMajorReader(const FloatMatrix& matrix) : depth_(matrix.depth) {}

  bool lies_by_rows() const override { return true; }

  void unpack(const std::byte* weights, const Region& slab, float* to) const override {
    const SlabWriter writer(slab, to);
    for (int64_t k = 0; k < slab.rows; ++k) {
      const Weight* row = at(weights, slab.row + k, slab.column);
      for (int64_t i = 0; i < slab.columns; i += kLanes) {
        prefetch(row + kRowsAhead * depth_.stride + i);
        writer.write(load_some_widened(row + i, slab.columns - i), k, i / kLanes);
      }
    }
  }

  void multiply_row(const float* row, const std::byte* weights, int64_t begin, int64_t end,
                    float* sums) const override {
    std::fill(sums + begin, sums + end, 0.0F);
    int64_t k = 0;
    for (; k + kRowsAtOnce <= depth_.size; k += kRowsAtOnce) {
      add_rows<kRowsAtOnce>(row + k, at(weights, k, begin), sums + begin, end - begin);
    }
    for (; k < depth_.size; ++k) {
      add_rows<1>(row + k, at(weights, k, begin), sums + begin, end - begin);
    }
  }

 private:
  static constexpr int kRowsAtOnce = 4;
  static constexpr int64_t kRowsAhead = 8;

  const Weight* at(const std::byte* weights, int64_t row, int64_t column) const {
    return reinterpret_cast<const Weight*>(weights) + row * depth_.stride + column;
  }

  template <int kRows>
  HWY_INLINE void add_rows(const float* factors, const Weight* first, float* sums,
                           int64_t count) const {
    const int64_t stride = depth_.stride;
    Vec splats[kRows];
    PLUMB_UNROLL
    for (int k = 0; k < kRows; ++k) {
      splats[k] = splat(factors[k]);
    }
    const auto add = [&](int64_t i, int64_t left) HWY_ATTR {
      Vec sum = load_some(sums + i, left);
      PLUMB_UNROLL
      for (int k = 0; k < kRows; ++k) {
        prefetch(first + (k + kRowsAhead) * stride + i);
        sum = hn::MulAdd(splats[k], load_some_widened(first + k * stride + i, left), sum);
      }
      store_some(sum, sums + i, left);
    };
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) {
      add(i, kLanes);
    }
    if (i < count) {
      add(i, count - i);
    }
  }

  Extent depth_;
};

/// Each pass parts the even elements from the odd ones, which moves one bit of the lane's index
/// into the vector's.
HWY_INLINE void transpose([[maybe_unused]] Vec (&square)[kLanes]) {
#if HWY_TARGET != HWY_SCALAR
  PLUMB_UNROLL
  for (int64_t done = 1; done < kLanes; done *= 2) {
    Vec parted[kLanes];
    PLUMB_UNROLL
    for (int64_t i = 0; i < kLanes / 2; ++i) {
      parted[i] = hn::ConcatEven(Floats(), square[2 * i + 1], square[2 * i]);
      parted[i + kLanes / 2] = hn::ConcatOdd(Floats(), square[2 * i + 1], square[2 * i]);
    }
    PLUMB_UNROLL
    for (int64_t i = 0; i < kLanes; ++i) {
      square[i] = parted[i];
    }
  }
#endif
}

/// For a matrix in which each column is contiguous, as a tied embedding table is. Squares of it are
/// transposed in registers, so that each sum still takes its terms in order.
template <typename Weight>
class ColumnMajorReader final : public WeightReader {
 public:
  explicit ColumnMajorReader(const FloatMatrix& matrix)
      : depth_(matrix.depth.size), stride_(matrix.columns.stride) {}

  void unpack(const std::byte* weights, const Region& slab, float* to) const override {
    const SlabWriter writer(slab, to);
    for (int64_t i = 0; i < slab.columns; i += kLanes) {
      for_each_row(at(weights, slab.row, slab.column + i), slab.rows, slab.columns - i,
                   [&](int64_t k, Vec values) HWY_ATTR { writer.write(values, k, i / kLanes); });
    }
  }

  void multiply_row(const float* row, const std::byte* weights, int64_t begin, int64_t end,
                    float* sums) const override {
    for (int64_t column = begin; column < end; column += kLanes) {
      Vec sum = splat(0);
      for_each_row(at(weights, 0, column), depth_, end - column,
                   [&](int64_t k, Vec values)
                       HWY_ATTR { sum = hn::MulAdd(splat(row[k]), values, sum); });
      store_some(sum, sums + column, end - column);
    }
  }

 private:
  const Weight* at(const std::byte* weights, int64_t row, int64_t column) const {
    return reinterpret_cast<const Weight*>(weights) + column * stride_ + row;
  }

  /// Calls `visit(k, values)` for each row of the next vector of columns, of `columns` left.
  template <typename Visit>
  HWY_INLINE void for_each_row(const Weight* first, int64_t rows, int64_t columns,
                               const Visit& visit) const {
    Vec square[kLanes];
    int64_t k = 0;
    for (; columns >= kLanes && k + kLanes <= rows; k += kLanes) {
      PLUMB_UNROLL
      for (int64_t i = 0; i < kLanes; ++i) {
        prefetch(first + (i + kLanes) * stride_ + k);
        square[i] = load_widened(first + i * stride_ + k);
      }
      transpose(square);
      PLUMB_UNROLL
      for (int64_t i = 0; i < kLanes; ++i) {
        visit(k + i, square[i]);
      }
    }
    for (; k < rows; ++k) {
      Weight row[kLanes] = {};
      for (int64_t i = 0; i < std::min(columns, kLanes); ++i) {
        row[i] = first[i * stride_ + k];
      }
      visit(k, load_widened(row));
    }
  }

  int64_t depth_;
  int64_t stride_;
};

template <typename Weight>
std::shared_ptr<const WeightReader> reader_of(const FloatMatrix& matrix) {
  if (matrix.columns.stride == 1) {
    return std::make_shared<RowMajorReader<Weight>>(matrix);
  }
  return std::make_shared<ColumnMajorReader<Weight>>(matrix);
}

std::shared_ptr<const WeightReader> float_reader(const FloatMatrix& matrix) {
  if (matrix.dtype == DType::Float16) {
    return matrix.flushes_subnormals ? reader_of<FlushedHalf>(matrix) : reader_of<Float16>(matrix);
  }
  return matrix.dtype == DType::BFloat16 ? reader_of<BFloat16>(matrix) : reader_of<float>(matrix);
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(float_reader);

std::shared_ptr<const WeightReader> read_in_place(const FloatMatrix& matrix) {
  return HWY_DYNAMIC_DISPATCH(float_reader)(matrix);
}

}  // namespace plumb
#endif
