#include "kernels/integer_tile.h"

#include "kernels/caches.h"
#include "kernels/highway_config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer_tile.cc"
#include <hwy/foreach_target.h>

#include "kernels/integer_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

/// Beside six rows of sums, the registers hold a row of weights, an input and a product.
constexpr int kMostVectors = HWY_TARGET == HWY_AVX3 || PLUMB_ARM_VECTORS ? 4 : 2;
static_assert(kMostVectors * kLanes <= IntegerBlock::kMostColumns);

template <IntegerStep kStep, bool kDots, int kRows, int kVectors>
class Tile {
 public:
  HWY_INLINE Tile(const IntegerBlock& block, int64_t first_row) {
    start_sums(block, first_row, sums_);
    PLUMB_UNROLL
    for (int row = 0; row < kRows; ++row) {
      rows_[row] = block.input + block.row_offsets[first_row + row];
    }
  }

  /// While it works, it fetches so many lanes for each step, from `upcoming` on.
  HWY_INLINE void add_rows(const IntegerBlock& block, const int32_t* upcoming, int64_t fetched) {
    const int32_t* weights = block.weights;
    for (const IntegerRun& run : block.runs) {
      int64_t offset = run.offset;
      const int64_t end = offset + run.steps * int64_t{sizeof(int32_t)};
      do {
        __builtin_prefetch(upcoming, 0, 2);
        if constexpr (kVectors * kLanes > 2 * kLineFloats) {
          __builtin_prefetch(upcoming + kLineFloats, 0, 2);
        }
        add_row_step(offset, weights);
        upcoming += fetched;
        weights += kVectors * kLanes;
        offset += sizeof(int32_t);
      } while (offset != end);
    }
  }

  HWY_INLINE void add_channels(const IntegerBlock& block) {
    using Level = std::conditional_t<kStep == IntegerStep::ByteChannels, uint8_t, int16_t>;
    const int32_t* weights = block.weights;
    for (const IntegerRun& run : block.runs) {
      PLUMB_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        // The upper half of each weight is zero, which cancels the sign bits of a level.
        const IntVec weight = hn::LoadU(Ints(), weights + v * kLanes);
        PLUMB_UNROLL
        for (int row = 0; row < kRows; ++row) {
          const auto* levels = reinterpret_cast<const Level*>(rows_[row] + run.offset);
          sums_[row][v] = add_products(sums_[row][v], load_levels(levels + v * kLanes), weight);
        }
      }
      weights += block.weight_stride;
    }
  }

  template <typename Writer>
  HWY_INLINE void write(const Writer& writer, int64_t first_row) const {
    write_sums(writer, first_row, sums_);
  }

 private:
  static HWY_INLINE IntVec add_products(IntVec sums, IntVec levels, IntVec weights) {
#if PLUMB_REAL_VECTORS
    if constexpr (kStep == IntegerStep::Quads) {
      return add_quad_products(sums, levels, weights);
    }
#endif
#if PLUMB_X86_VECTORS
    if constexpr (kStep == IntegerStep::PairedQuads) {
      return add_paired_products(sums, levels, weights);
    }
#endif
    return add_pair_products<kDots>(sums, levels, weights);
  }

  HWY_INLINE void add_row_step(int64_t offset, const int32_t* from) {
    IntVec weights[kVectors];
    PLUMB_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      weights[v] = hn::LoadU(Ints(), from + v * kLanes);
    }
    PLUMB_UNROLL
    for (int row = 0; row < kRows; ++row) {
      int32_t lane = 0;
      std::memcpy(&lane, rows_[row] + offset, sizeof(lane));
      const IntVec levels = hn::Set(Ints(), lane);
      PLUMB_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        sums_[row][v] = add_products(sums_[row][v], levels, weights[v]);
      }
    }
  }

  const std::byte* rows_[kRows];
  IntVec sums_[kRows][kVectors];
};

template <IntegerStep kStep, bool kDots, int kRows, int kVectors>
HWY_INLINE void run_tile(const IntegerBlock& block, int64_t row,
                         const LevelWriter<kVectors>& levels) {
  Tile<kStep, kDots, kRows, kVectors> tile(block, row);
  if constexpr (kStep != IntegerStep::ByteChannels && kStep != IntegerStep::ShortChannels) {
    // The first two tiles share the fetching. The others fetch only what is there already.
    constexpr int64_t kFetched = (kVectors + 1) / 2 * kLanes;
    const int64_t share = block.steps * kFetched;
    const int64_t start = row / IntegerBlock::kTileRows * share;
    const bool fetches = start < std::ssize(block.upcoming);
    tile.add_rows(block, fetches ? block.upcoming.data() + start : block.weights,
                  fetches ? kFetched : 0);
  } else {
    tile.add_channels(block);
  }
  if (block.rule == nullptr) {
    tile.write(SumWriter<kVectors>(block), row);
  } else if (block.rule->dtype == DType::Float32) {
    tile.write(FloatWriter<kVectors>(block), row);
  } else {
    tile.write(levels, row);
  }
}

template <IntegerStep kStep, bool kDots, int kVectors>
void run_block(const IntegerBlock& block) {
  constexpr int64_t kFewestForTile = 3;
  LevelWriter<kVectors> levels{};
  if (block.rule != nullptr && block.rule->dtype != DType::Float32) {
    levels = LevelWriter<kVectors>(block);
  }
  int64_t row = 0;
  for (; row + kFewestForTile <= block.rows; row += IntegerBlock::kTileRows) {
    run_tile<kStep, kDots, IntegerBlock::kTileRows, kVectors>(block, row, levels);
  }
  for (; row < block.rows; ++row) {
    run_tile<kStep, kDots, 1, kVectors>(block, row, levels);
  }
}

template <IntegerStep kStep, bool kDots, int kVectors = kMostVectors>
IntegerKernel with_width(int64_t vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) {
      return with_width<kStep, kDots, kVectors - 1>(vectors);
    }
  }
  return run_block<kStep, kDots, kVectors>;
}

template <bool kDots>
IntegerKernel find_kernel(IntegerStep step, int64_t vectors) {
  // Only x86's dot products have a form for int16.
  constexpr bool kPairDots = kDots && PLUMB_X86_VECTORS;
  switch (step) {
    case IntegerStep::Quads:
      if constexpr (kDots) {
        return with_width<IntegerStep::Quads, kDots>(vectors);
      }
      break;
    case IntegerStep::PairedQuads:
      if constexpr (PLUMB_X86_VECTORS) {
        return with_width<IntegerStep::PairedQuads, false>(vectors);
      }
      break;
    case IntegerStep::MatchedQuads:
      return matched_kernel(vectors);
    case IntegerStep::Pairs:
      return with_width<IntegerStep::Pairs, kPairDots>(vectors);
    case IntegerStep::ByteChannels:
      return with_width<IntegerStep::ByteChannels, kPairDots>(vectors);
    case IntegerStep::ShortChannels:
      return with_width<IntegerStep::ShortChannels, kPairDots>(vectors);
  }
  return nullptr;
}

void scale_totals(const int32_t* totals, int64_t count, int32_t factor, int32_t* results) {
  for (int64_t i = 0; i < count; i += kLanes) {
    IntVec lower_halves = hn::LoadU(Ints(), totals + 2 * i);
#if HWY_TARGET != HWY_SCALAR
    lower_halves = hn::ConcatEven(Ints(), hn::LoadU(Ints(), totals + 2 * i + kLanes), lower_halves);
#endif
    hn::StoreU(hn::Mul(lower_halves, hn::Set(Ints(), factor)), Ints(), results + i);
  }
}

IntegerKernels kernels_of_target() {
  constexpr bool kMayHaveDots = PLUMB_REAL_VECTORS;
  const auto with_dots = find_kernel<kMayHaveDots>;
  return {.lanes = kLanes,
          .most_vectors = kMostVectors,
          .has_quads = has_dots(),
          .quad_input = PLUMB_ARM_VECTORS ? DType::Int8 : DType::UInt8,
          .has_paired_quads = PLUMB_X86_VECTORS,
          .has_matched_quads = HWY_TARGET == HWY_AVX2,
          .find = has_dots() ? with_dots : find_kernel<false>,
          .scale_totals = scale_totals};
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(kernels_of_target);

IntegerKernels integer_kernels() {
  return HWY_DYNAMIC_DISPATCH(kernels_of_target)();
}

}  // namespace plumb
#endif
