#include "kernels/block_reader.h"

#include "kernels/highway_config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/block_reader.cc"
#include <hwy/foreach_target.h>

#include "kernels/block_weights-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

/// Turns the levels of one vector of columns into weights.
template <int kBits>
class Dequantizer {
 public:
  Dequantizer() = default;
  HWY_INLINE Dequantizer(const WeightBlock& block, int vector)
      : scales_(block.scales(vector)), zero_points_(block.zero_points(vector)) {}

  /// For the levels in the lowest bits of `words`.
  HWY_INLINE Vec operator()(IntVec words) const {
    const Vec levels = hn::ConvertTo(Floats(), hn::And(words, hn::Set(Ints(), (1 << kBits) - 1)));
    return hn::Mul(hn::Sub(levels, zero_points_), scales_);
  }

 private:
  Vec scales_;
  Vec zero_points_;
};

template <int kBits>
class BlockReader final : public WeightReader {
 public:
  explicit BlockReader(const BlockLayout& layout) : layout_(layout) {}

  void unpack(const std::byte* weights, const Region& slab, float* to) const override {
    const SlabWriter writer(slab, to);
    const int64_t vectors = divide_up(slab.columns, kLanes);
    for (int64_t first = 0; first < vectors; first += kPanelVectors) {
      for_each_weight(panel_at(weights, slab.column + first * kLanes), slab.row,
                      slab.row + slab.rows, [&](int64_t k, int vector, Vec values) HWY_ATTR {
                        if (first + vector < vectors) {
                          writer.write(values, k - slab.row, first + vector);
                        }
                      });
    }
  }

  void multiply_row(const float* row, const std::byte* weights, int64_t begin, int64_t end,
                    float* results) const override {
    for (int64_t first = begin; first < end; first += kPanelWidth) {
      Vec sums[kPanelVectors];
      PLUMB_UNROLL
      for (Vec& sum : sums) {
        sum = splat(0);
      }
      for_each_weight(panel_at(weights, first), 0, layout_.depth,
                      [&](int64_t k, int vector, Vec values) HWY_ATTR {
                        sums[vector] = hn::MulAdd(splat(row[k]), values, sums[vector]);
                      });
      PLUMB_UNROLL
      for (int vector = 0; vector < kPanelVectors; ++vector) {
        if (const int64_t column = first + vector * kLanes; column < end) {
          store_some(sums[vector], results + column, end - column);
        }
      }
    }
  }

 private:
  static constexpr int kLevelsInWord = 32 / kBits;

  const std::byte* panel_at(const std::byte* weights, int64_t column) const {
    return weights + column / kPanelWidth * layout_.panel_bytes();
  }

  /// Calls `visit(k, vector, values)` on some rows of a panel, in order.
  template <typename Visit>
  HWY_INLINE void for_each_weight(const std::byte* panel, int64_t k, int64_t end,
                                  const Visit& visit) const {
    for (int64_t index = k / layout_.block; k < end; ++index) {
      const WeightBlock block(layout_, panel + index * layout_.block_bytes());
      block.prefetch_after_header();
      Dequantizer<kBits> dequantizers[kPanelVectors];
      PLUMB_UNROLL
      for (int vector = 0; vector < kPanelVectors; ++vector) {
        dequantizers[vector] = {block, vector};
      }
      const int64_t start = index * layout_.block;
      for (const int64_t last = std::min(end, start + layout_.block); k < last;
           k += kLevelsInWord) {
        visit_words(block, (k - start) / kLevelsInWord, dequantizers, k, visit);
      }
    }
  }

  template <typename Visit>
  static HWY_INLINE void visit_words(const WeightBlock& block, int64_t row,
                                     const Dequantizer<kBits> (&dequantizers)[kPanelVectors],
                                     int64_t k, const Visit& visit) {
    block.prefetch_after_row(row);
    PLUMB_UNROLL
    for (int vector = 0; vector < kPanelVectors; ++vector) {
      IntVec words = block.words(row, vector);
      PLUMB_UNROLL
      for (int i = 0; i < kLevelsInWord; ++i) {
        visit(k + i, vector, dequantizers[vector](words));
        words = hn::ShiftRight<kBits>(words);
      }
    }
  }

  BlockLayout layout_;
};

std::shared_ptr<const WeightReader> block_reader(const BlockLayout& layout) {
  if (layout.bits == 4) {
    return std::make_shared<BlockReader<4>>(layout);
  }
  return std::make_shared<BlockReader<8>>(layout);
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(block_reader);

std::shared_ptr<const WeightReader> read_blocks(const BlockLayout& layout) {
  return HWY_DYNAMIC_DISPATCH(block_reader)(layout);
}

}  // namespace plumb
#endif
