// How the sums of an integer tile enter its registers, and how they leave.

#if defined(PLUMB_KERNELS_INTEGER_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLUMB_KERNELS_INTEGER_SUMS_INL_H
#undef PLUMB_KERNELS_INTEGER_SUMS_INL_H
#else
#define PLUMB_KERNELS_INTEGER_SUMS_INL_H
#endif

#include "kernels/byte_writer-inl.h"
#include "kernels/integer_tile.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {

template <int kRows, int kVectors>
HWY_INLINE void start_sums(const IntegerBlock& block, int64_t first_row,
                           IntVec (&sums)[kRows][kVectors]) {
  PLUMB_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const int32_t* start = block.start + (first_row + row) * block.start_stride;
    PLUMB_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      sums[row][v] = hn::LoadU(Ints(), start + v * kLanes);
    }
  }
}

/// Leaves sums in the block's own array.
template <int kVectors>
class SumWriter {
 public:
  HWY_INLINE explicit SumWriter(const IntegerBlock& block) : sums_(block.sums) {}

  HWY_INLINE void write(const IntVec (&sums)[kVectors], int64_t row) const {
    PLUMB_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      hn::StoreU(sums[v], Ints(), sums_ + (row * kVectors + v) * kLanes);
    }
  }

 private:
  int32_t* sums_;
};

/// Turns them into floats by the block's rule, a column at a time.
template <int kVectors>
class FloatWriter {
 public:
  HWY_INLINE explicit FloatWriter(const IntegerBlock& block) : block_(block) {}

  template <int kRows>
  HWY_INLINE void write_tile(const IntVec (&sums)[kRows][kVectors], int64_t first_row) const {
    const SumBlock results = block_.results;
    if (HWY_LIKELY(first_row + kRows <= results.rows && results.columns == kVectors * kLanes)) {
      write_part(sums, results, first_row, kRows, kVectors * kLanes);
    } else {
      write_part(sums, results, first_row, results.rows - first_row, results.columns);
    }
  }

 private:
  template <int kRows>
  HWY_INLINE void write_part(const IntVec (&sums)[kRows][kVectors], const SumBlock& results,
                             int64_t first_row, int64_t rows, int64_t columns) const {
    const Requantization& rule = *block_.rule;
    const float* multipliers = rule.multipliers.data() + results.first_channel;
    const float* biases = rule.biases.data() + results.first_channel;
    const float* ceilings = rule.ceilings.data() + results.first_channel;
    const Vec floor = splat(rule.floor);
    float* first = reinterpret_cast<float*>(results.results) + first_row * results.result_stride;
    PLUMB_UNROLL
    for (int64_t v = 0; v < kVectors; ++v) {
      const Vec multiplier = load(multipliers + v * kLanes);
      const Vec bias = load(biases + v * kLanes);
      const Vec ceiling = load(ceilings + v * kLanes);
      float* to = first + v * kLanes;
      PLUMB_UNROLL
      for (int row = 0; row < kRows; ++row, to += results.result_stride) {
        if (row < rows) {
          const Vec scaled = fused_mul_add(hn::ConvertTo(Floats(), sums[row][v]), multiplier, bias);
          store_some(clamp(scaled, floor, ceiling), to,
                     v + 1 < kVectors ? kLanes : columns - v * kLanes);
        }
      }
    }
  }

  const IntegerBlock& block_;
};

/// Requantizes them to 8 bits. It copies what it needs, which the compiler would otherwise read
/// again after every store.
template <int kVectors>
class LevelWriter {
 public:
  LevelWriter() = default;

  HWY_INLINE explicit LevelWriter(const IntegerBlock& block)
      : results_(block.results), bytes_(byte_writer(*block.rule, results_.first_channel)) {
    PLUMB_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      multipliers_[v] = load(block.rule->multipliers.data() + results_.first_channel + v * kLanes);
      biases_[v] = load(block.rule->biases.data() + results_.first_channel + v * kLanes);
    }
  }

  HWY_INLINE void write(const IntVec (&sums)[kVectors], int64_t row) const {
    Vec steps[kVectors];
    PLUMB_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      steps[v] = fused_mul_add(hn::ConvertTo(Floats(), sums[v]), multipliers_[v], biases_[v]);
    }
    if (row < results_.rows) {
      auto* to = reinterpret_cast<uint8_t*>(results_.results) + row * results_.result_stride;
      bytes_.write(steps, to, results_.columns);
    }
  }

 private:
  static HWY_INLINE ByteWriter<kVectors> byte_writer(const Requantization& rule, int64_t channel) {
    Vec ceilings[kVectors];
    PLUMB_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      ceilings[v] = load(rule.ceilings.data() + channel + v * kLanes);
    }
    return {rule.dtype, rule.zero_point, rule.floor, ceilings};
  }

  SumBlock results_;
  ByteWriter<kVectors> bytes_;
  Vec multipliers_[kVectors];
  Vec biases_[kVectors];
};

template <typename Writer, int kRows, int kVectors>
HWY_INLINE void write_sums(const Writer& writer, int64_t first_row,
                           const IntVec (&sums)[kRows][kVectors]) {
  PLUMB_UNROLL
  for (int row = 0; row < kRows; ++row) {
    writer.write(sums[row], first_row + row);
  }
}

template <int kRows, int kVectors>
HWY_INLINE void write_sums(const FloatWriter<kVectors>& writer, int64_t first_row,
                           const IntVec (&sums)[kRows][kVectors]) {
  writer.write_tile(sums, first_row);
}

}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
