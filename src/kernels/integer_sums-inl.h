// How the sums of an integer tile enter its registers, and how they leave.

#if defined(PLUMB_KERNELS_INTEGER_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLUMB_KERNELS_INTEGER_SUMS_INL_H
#undef PLUMB_KERNELS_INTEGER_SUMS_INL_H
#else
#define PLUMB_KERNELS_INTEGER_SUMS_INL_H
#endif

#include "kernels/integer-inl.h"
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

/// It copies what it needs of a block, which the compiler would read again after every store.
class SumWriter {
 public:
  HWY_INLINE explicit SumWriter(const IntegerBlock& block)
      : sums_(block.sums), results_(block.results) {
    if (const Requantization* rule = block.rule) {
      multipliers_ = rule->multipliers.data() + results_.first_channel;
      biases_ = rule->biases.data() + results_.first_channel;
      ceilings_ = rule->ceilings.data() + results_.first_channel;
      floor_ = rule->floor;
      bytes_ = ByteWriter(rule->zero_point, rule->dtype == DType::Int8);
    }
  }

  template <int kRows, int kVectors>
  HWY_INLINE void write(const IntVec (&sums)[kRows][kVectors], int64_t first_row) const {
    if (multipliers_ != nullptr) {
      PLUMB_UNROLL
      for (int row = 0; row < kRows; ++row) {
        if (first_row + row < results_.rows) {
          write_bytes(sums[row], first_row + row);
        }
      }
      return;
    }
    int32_t* to = sums_ + first_row * kVectors * kLanes;
    PLUMB_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      hn::StoreU(sums[i / kVectors][i % kVectors], Ints(), to + i * kLanes);
    }
  }

 private:
  template <int kVectors>
  HWY_INLINE void write_bytes(const IntVec (&sums)[kVectors], int64_t row) const {
    Vec steps[kVectors];
    PLUMB_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Vec scaled = fused_mul_add(hn::ConvertTo(Floats(), sums[v]),
                                       load(multipliers_ + v * kLanes), load(biases_ + v * kLanes));
      steps[v] = clamp(scaled, splat(floor_), load(ceilings_ + v * kLanes));
    }
    auto* to = reinterpret_cast<uint8_t*>(results_.results) + row * results_.result_stride;
    bytes_.write(steps, to, results_.columns);
  }

  int32_t* sums_;
  SumBlock results_;
  const float* multipliers_ = nullptr;
  const float* biases_ = nullptr;
  const float* ceilings_ = nullptr;
  float floor_ = 0;
  ByteWriter bytes_{0, false};
};

}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
