// The register tile for matched weights, which matched_weights.h describes.

#include <algorithm>

#include "kernels/highway_config.h"
#include "kernels/integer_tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matched_tile.cc"
#include <hwy/foreach_target.h>

#include "kernels/integer_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX2

using Bytes = hn::Repartition<uint8_t, Ints>;

/// Spreads the fetching of the next slab over all the windows of all the tiles.
class Fetcher {
 public:
  HWY_INLINE Fetcher(const IntegerBlock& block, int64_t tiles)
      : next_(reinterpret_cast<const char*>(block.upcoming.data())),
        stride_(std::min<size_t>(block.upcoming.size_bytes() / (tiles * block.runs.size()), 64)) {}

  HWY_INLINE void fetch() {
    __builtin_prefetch(next_, 0, 2);
    next_ += stride_;
  }

 private:
  const char* next_;
  size_t stride_;
};

template <int kRows, int kVectors>
HWY_INLINE void add_step(const hn::Vec<Bytes> (&windows)[kRows], const int32_t* step,
                         IntVec (&sums)[kRows][kVectors]) {
  const auto picks = hn::BitCast(Bytes(), hn::LoadU(Ints(), step));
  PLUMB_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const IntVec levels = hn::BitCast(Ints(), hn::TableLookupBytes(windows[row], picks));
    PLUMB_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      sums[row][v] = add_matched_products(sums[row][v], levels, step + (1 + v) * kLanes);
    }
  }
}

template <int kRows, int kVectors, typename Writer>
HWY_INLINE void run_tile(const IntegerBlock& block, int64_t first_row, const Writer& writer,
                         Fetcher& fetcher) {
  constexpr int kUsualSteps = 4;
  constexpr int64_t kStepLanes = (1 + kVectors) * kLanes;
  IntVec sums[kRows][kVectors];
  start_sums(block, first_row, sums);
  const uint8_t* rows[kRows];
  PLUMB_UNROLL
  for (int row = 0; row < kRows; ++row) {
    rows[row] = reinterpret_cast<const uint8_t*>(block.input) + block.row_offsets[first_row + row];
  }

  const int32_t* bound = block.run_bounds;
  const int32_t* origin = block.weights - *bound * kLanes;
  const int32_t* step = block.weights;
  for (const IntegerRun& run : block.runs) {
    fetcher.fetch();
    hn::Vec<Bytes> windows[kRows];
    PLUMB_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const auto* window = reinterpret_cast<const __m128i*>(rows[row] + run.offset);
      windows[row] = {_mm256_broadcastsi128_si256(_mm_loadu_si128(window))};
    }
    const int32_t* end = origin + *++bound * kLanes;
    if (HWY_LIKELY(end - step >= kUsualSteps * kStepLanes)) {
      PLUMB_UNROLL
      for (int i = 0; i < kUsualSteps; ++i, step += kStepLanes) {
        add_step(windows, step, sums);
      }
    }
    for (; HWY_UNLIKELY(step != end); step += kStepLanes) {
      add_step(windows, step, sums);
    }
  }
  write_sums(writer, first_row, sums);
}

/// The block is a copy, so that no store can be taken to change it.
template <int kVectors, typename Writer>
HWY_NOINLINE void run_tiles(const IntegerBlock& original) {
  const IntegerBlock block = original;
  // Each row needs a register for its window, beside those for its sums.
  constexpr int kRows = kVectors == 1 ? 6 : kVectors == kMostMatchedVectors ? 2 : 3;
  static_assert(IntegerBlock::kTileRows % kRows == 0);
  const Writer writer(block);
  Fetcher fetcher(block, (block.rows + kRows - 1) / kRows);
  int64_t row = 0;
  for (; row + 1 < block.rows; row += kRows) {
    run_tile<kRows, kVectors>(block, row, writer, fetcher);
  }
  if (row < block.rows) {
    run_tile<1, kVectors>(block, row, writer, fetcher);
  }
}

template <int kVectors>
void run_block(const IntegerBlock& block) {
  if (block.rule == nullptr) {
    run_tiles<kVectors, SumWriter<kVectors>>(block);
  } else if (block.rule->dtype == DType::Float32) {
    run_tiles<kVectors, FloatWriter<kVectors>>(block);
  } else {
    run_tiles<kVectors, LevelWriter<kVectors>>(block);
  }
}

IntegerKernel matched_kernel_of_target(int64_t vectors) {
  constexpr IntegerKernel kByWidth[kMostMatchedVectors] = {run_block<1>, run_block<2>, run_block<3>,
                                                           run_block<4>};
  return kByWidth[vectors - 1];
}

#else

IntegerKernel matched_kernel_of_target(int64_t /*vectors*/) {
  return nullptr;
}

#endif

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(matched_kernel_of_target);

IntegerKernel matched_kernel(int64_t vectors) {
  return HWY_DYNAMIC_DISPATCH(matched_kernel_of_target)(vectors);
}

}  // namespace plumb
#endif
