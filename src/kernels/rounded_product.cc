#include "kernels/rounded_product.h"

#include "kernels/highway_config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/rounded_product.cc"
#include <hwy/foreach_target.h>

#include "kernels/block_weights-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

using RoundedBlock = RoundedProduct::Header;

/// A word of 4-bit weights parts into its even levels and its odd ones, so a row's levels do too.
HWY_INLINE void part_even_from_odd(int8_t* levels, int64_t count) {
  for (int64_t i = 0; i < count; i += 8) {
    const int8_t* x = levels + i;
    const int8_t parted[8] = {x[0], x[2], x[4], x[6], x[1], x[3], x[5], x[7]};
    std::memcpy(levels + i, parted, sizeof(parted));
  }
}

HWY_INLINE void round_block(const float* x, int64_t count, std::byte* to) {
  Vec peaks = splat(0);
  Vec nans = splat(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vec values = load_some(x + i, count - i);
    peaks = hn::Max(peaks, hn::Abs(values));
    nans = hn::MulAdd(values, splat(0), nans);
  }
  const float peak = hn::GetLane(hn::MaxOfLanes(Floats(), peaks)) + sum_of_lanes(nans);
  const Vec factor = splat(std::isfinite(INT8_MAX / peak) ? INT8_MAX / peak : 0);
  auto* levels = reinterpret_cast<uint8_t*>(to + sizeof(RoundedBlock));
  Vec sums = splat(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vec rounded = hn::Round(hn::Mul(load_some(x + i, count - i), factor));
    sums = hn::Add(sums, rounded);
    store_some_levels(hn::ConvertTo(Ints(), rounded), levels + i, count - i);
  }
  const RoundedBlock header{peak / INT8_MAX, sum_of_lanes(sums)};
  std::memcpy(to, &header, sizeof(header));
}

void round_row(const BlockLayout& layout, const float* row, std::byte* to) {
  for (int64_t k = 0; k < layout.depth;
       k += layout.block, to += RoundedProduct::rounded_bytes(layout)) {
    const int64_t count = std::min(layout.block, layout.depth - k);
    round_block(row + k, count, to);
    if (layout.bits == 4) {
      part_even_from_odd(reinterpret_cast<int8_t*>(to + sizeof(RoundedBlock)), count);
    }
  }
}

/// Each lane of `sums` gains the four products of the bytes of `nibbles`, from 0 to 15, and the
/// int8 of `levels`. Those are too small to saturate a pair's 16 bits.
template <bool kDots>
HWY_INLINE IntVec add_nibble_products(IntVec sums, IntVec nibbles, IntVec levels) {
#if PLUMB_REAL_VECTORS
  if constexpr (kDots) {
    return add_quad_products(sums, nibbles, levels);
  }
#endif
#if HWY_TARGET == HWY_AVX3
  const IntVec pairs{_mm512_maddubs_epi16(nibbles.raw, levels.raw)};
  return pair_products_plus(pairs, hn::Set(Ints(), 0x10001), sums);
#elif HWY_TARGET == HWY_AVX2
  const IntVec pairs{_mm256_maddubs_epi16(nibbles.raw, levels.raw)};
  return pair_products_plus(pairs, hn::Set(Ints(), 0x10001), sums);
#else
  const auto top_byte = [](IntVec x) HWY_ATTR { return hn::ShiftRight<24>(x); };
  for (int shift = 0; shift < 32; shift += 8) {
    sums = hn::Add(sums, hn::Mul(top_byte(hn::ShiftLeftSame(nibbles, shift)),
                                 top_byte(hn::ShiftLeftSame(levels, shift))));
  }
  return sums;
#endif
}

/// Some rounded rows times one panel.
struct PanelTask {
  const BlockLayout& layout;
  const std::byte* panel;
  const std::byte* rows;
  float* c;
  int64_t columns;  // of the panel that are in the result
};

template <int kBits, bool kDots, int kRows, int kVectors>
class RoundedTile {
 public:
  HWY_INLINE RoundedTile(const PanelTask& task, int64_t first_row, int first_vector)
      : task_(task),
        row_bytes_(task.layout.blocks() * RoundedProduct::rounded_bytes(task.layout)),
        first_row_(first_row),
        first_vector_(first_vector) {
    for_each_sum([&](int row, int v) HWY_ATTR { sums_[row][v] = splat(0); });
  }

  HWY_INLINE void run() {
    const BlockLayout& layout = task_.layout;
    const int64_t block_bytes = layout.block_bytes();
    const std::byte* weights = task_.panel;
    const std::byte* rounded = task_.rows + first_row_ * row_bytes_;
    for (int64_t k = 0; k < layout.depth; k += layout.block) {
      add_block({layout, weights}, rounded, std::min(layout.block, layout.depth - k));
      weights += block_bytes;
      rounded += RoundedProduct::rounded_bytes(layout);
    }
    for_each_sum([&](int row, int v) HWY_ATTR {
      if (const int64_t column = (first_vector_ + v) * kLanes; column < task_.columns) {
        store_some(sums_[row][v], task_.c + (first_row_ + row) * layout.columns + column,
                   task_.columns - column);
      }
    });
  }

 private:
  static constexpr int kLevelsInWord = 32 / kBits;

  template <typename Visit>
  static HWY_INLINE void for_each_sum(const Visit& visit) {
    PLUMB_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      visit(i % kRows, i / kRows);
    }
  }

  static HWY_INLINE IntVec splat_levels(const std::byte* four) {
    int32_t word = 0;
    std::memcpy(&word, four, sizeof(word));
    return hn::Set(Ints(), word);
  }

  static HWY_INLINE IntVec add_word(IntVec dots, IntVec words, const std::byte* levels) {
    const IntVec mask = hn::Set(Ints(), 0x0F0F0F0F);
    const IntVec low = hn::And(words, mask);
    const IntVec high = hn::And(hn::ShiftRight<4>(words), mask);
    if constexpr (kBits == 4) {
      dots = add_nibble_products<kDots>(dots, low, splat_levels(levels));
      return add_nibble_products<kDots>(dots, high, splat_levels(levels + 4));
    } else if constexpr (kDots && PLUMB_X86_VECTORS) {
      return add_nibble_products<kDots>(dots, words, splat_levels(levels));  // VNNI takes bytes.
    } else {
      const IntVec upper = add_nibble_products<kDots>(hn::Zero(Ints()), high, splat_levels(levels));
      return hn::Add(add_nibble_products<kDots>(dots, low, splat_levels(levels)),
                     hn::ShiftLeft<4>(upper));
    }
  }

  HWY_INLINE void add_block(const WeightBlock& block, const std::byte* rounded, int64_t count) {
    IntVec dots[kRows][kVectors];
    for_each_sum([&](int row, int v) HWY_ATTR { dots[row][v] = hn::Zero(Ints()); });
    const std::byte* levels = rounded + sizeof(RoundedBlock);
    if constexpr (kRows == 1) {
      block.prefetch_after_header();
    }
    for (int64_t word = 0; word < count / kLevelsInWord; ++word, levels += kLevelsInWord) {
      if constexpr (kRows == 1) {
        block.prefetch_after_row(word);
      }
      for_each_sum([&](int row, int v) HWY_ATTR {
        dots[row][v] =
            add_word(dots[row][v], block.words(word, first_vector_ + v), levels + row * row_bytes_);
      });
    }
    for_each_sum([&](int row, int v) HWY_ATTR {
      RoundedBlock header{};
      std::memcpy(&header, rounded + row * row_bytes_, sizeof(header));
      const Vec centred =
          hn::NegMulAdd(block.zero_points(first_vector_ + v), splat(header.level_sum),
                        hn::ConvertTo(Floats(), dots[row][v]));
      const Vec scales = hn::Mul(block.scales(first_vector_ + v), splat(header.scale));
      sums_[row][v] = hn::MulAdd(centred, scales, sums_[row][v]);
    });
  }

  const PanelTask& task_;
  int64_t row_bytes_;
  int64_t first_row_;
  int first_vector_;
  Vec sums_[kRows][kVectors];
};

template <int kBits, bool kDots>
void multiply_panel_with(const PanelTask& task, int64_t rows) {
  // A tile keeps two registers for each sum.
  constexpr int kRows = 4;
  constexpr int kVectors = HWY_TARGET == HWY_AVX3 || PLUMB_ARM_VECTORS ? 2 : 1;
  int64_t row = 0;
  for (; row + kRows <= rows; row += kRows) {
    for (int vector = 0; vector < kPanelVectors; vector += kVectors) {
      RoundedTile<kBits, kDots, kRows, kVectors>(task, row, vector).run();
    }
  }
  for (; row < rows; ++row) {
    RoundedTile<kBits, kDots, 1, kPanelVectors>(task, row, 0).run();
  }
}

void multiply_rounded(const BlockLayout& layout, const ProductArguments& arguments,
                      const Region& region) {
  constexpr bool kMayHaveDots = PLUMB_REAL_VECTORS;
  const auto with_dots = layout.bits == 4 ? multiply_panel_with<4, kMayHaveDots>
                                          : multiply_panel_with<8, kMayHaveDots>;
  const auto without =
      layout.bits == 4 ? multiply_panel_with<4, false> : multiply_panel_with<8, false>;
  const int64_t end = region.column + region.columns;
  for (int64_t column = region.column; column < end; column += kPanelWidth) {
    const PanelTask task{
        layout, arguments.weights + column / kPanelWidth * layout.panel_bytes(),
        arguments.scratch + region.row * layout.blocks() * RoundedProduct::rounded_bytes(layout),
        arguments.c + region.row * layout.columns + column, end - column};
    (has_dots() ? with_dots : without)(task, region.rows);
  }
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(round_row);
HWY_EXPORT(multiply_rounded);

int64_t RoundedProduct::scratch_bytes() const {
  return rows_.size * layout_.blocks() * rounded_bytes(layout_);
}

void RoundedProduct::run(const ProductArguments& arguments, ThreadPool& pool) const {
  const int64_t row_bytes = scratch_bytes() / rows_.size;
  parallel_runs(pool, rows_.size, layout_.depth, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      HWY_DYNAMIC_DISPATCH(round_row)
      (layout_, arguments.a + row * rows_.stride, arguments.scratch + row * row_bytes);
    }
  });

  constexpr int64_t kRowsInTask = 64;  // which stay in the cache while the panels pass
  constexpr int64_t kMacsPerElement = 8;
  const int64_t panels = divide_up(layout_.columns, layout_.width);
  const auto run_panels = [&](int64_t begin, int64_t end) {
    const int64_t column = begin * layout_.width;
    for (int64_t row = 0; row < rows_.size; row += kRowsInTask) {
      const Region region{row, std::min(kRowsInTask, rows_.size - row), column,
                          std::min(end * layout_.width, layout_.columns) - column};
      HWY_DYNAMIC_DISPATCH(multiply_rounded)(layout_, arguments, region);
      finish_sums(arguments, layout_.columns, region);
    }
  };
  parallel_runs(pool, panels, rows_.size * layout_.depth * layout_.width / kMacsPerElement,
                run_panels);
}

}  // namespace plumb
#endif
