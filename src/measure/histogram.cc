#include "measure/histogram.h"

#include <algorithm>
#include <bit>

namespace plumb {
namespace {

// A bin is a float's exponent and the first bits of its fraction.
constexpr uint32_t kDroppedBits = 23 - 6;
constexpr uint32_t kLowestKey = std::bit_cast<uint32_t>(0x1p-32F) >> kDroppedBits;
constexpr uint32_t kBinsPerSign = 64 * 64;
constexpr uint32_t kInfinityBits = 0x7F800000U;

float edge_of(uint32_t bin) {
  return std::bit_cast<float>((kLowestKey + bin) << kDroppedBits);
}

}  // namespace

void Histogram::add(std::span<const float> values, size_t first, size_t stride) {
  counts_.resize(size_t{2} * kBinsPerSign);
  for (size_t i = first; i < values.size(); i += stride) {
    const auto word = std::bit_cast<uint32_t>(values[i]);
    const uint32_t magnitude = word & 0x7FFFFFFFU;
    const uint32_t key =
        std::clamp(magnitude >> kDroppedBits, kLowestKey, kLowestKey + kBinsPerSign - 1);
    // No branch, since after a ReLU it could not be predicted.
    const bool counts = magnitude - 1 < kInfinityBits - 1;
    counts_[(word >> 31U) * kBinsPerSign + key - kLowestKey] +=
        static_cast<int64_t>(counts ? stride : 0);
  }
}

std::vector<Histogram::Bin> Histogram::bins() const {
  std::vector<Bin> found;
  for (uint32_t step = 0; step < counts_.size(); ++step) {
    const bool is_negative = step < kBinsPerSign;
    const uint32_t bin = is_negative ? kBinsPerSign - 1 - step : step - kBinsPerSign;
    const float sign = is_negative ? -1 : 1;
    if (const int64_t count = counts_[(is_negative ? kBinsPerSign : 0) + bin]; count > 0) {
      found.push_back({sign * edge_of(bin), sign * edge_of(bin + 1), static_cast<double>(count)});
    }
  }
  return found;
}

}  // namespace plumb
