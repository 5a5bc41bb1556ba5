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

/// Turns them into floats by the block's rule. It copies what it needs, which the compiler would
/// otherwise read again after every store.
template <int kVectors>
class FloatWriter {
 public:
  HWY_INLINE explicit FloatWriter(const IntegerBlock& block)
      : results_(block.results),
        multipliers_(block.rule->multipliers.data() + results_.first_channel),
        biases_(block.rule->biases.data() + results_.first_channel),
        ceilings_(block.rule->ceilings.data() + results_.first_channel),
        floor_(splat(block.rule->floor)) {}

  HWY_INLINE void write(const IntVec (&sums)[kVectors], int64_t row) const {
    if (row >= results_.rows) {
      return;
    }
    float* to = reinterpret_cast<float*>(results_.results) + row * results_.result_stride;
    PLUMB_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int64_t at = v * kLanes;
      const Vec scaled = fused_mul_add(hn::ConvertTo(Floats(), sums[v]), load(multipliers_ + at),
                                       load(biases_ + at));
      store_some(clamp(scaled, floor_, load(ceilings_ + at)), to + at,
                 v + 1 < kVectors ? kLanes : results_.columns - at);
    }
  }

 private:
  SumBlock results_;
  const float* multipliers_;
  const float* biases_;
  const float* ceilings_;
  Vec floor_;
};

/// The same, to 8-bit levels.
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

}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
