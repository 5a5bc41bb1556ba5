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

/// Among the bins of both signs.
uint32_t place_of_bin(float value) {
  const auto word = std::bit_cast<uint32_t>(value);
  const uint32_t key =
      std::clamp((word & 0x7FFFFFFFU) >> kDroppedBits, kLowestKey, kLowestKey + kBinsPerSign - 1);
  return (word >> 31U) * kBinsPerSign + key - kLowestKey;
}

}  // namespace

Histogram::Spreader::Spreader() : steps_(size_t{2} * kBinsPerSign + 1) {}

void Histogram::Spreader::add(const Bin& bin) {
  const uint32_t first = place_of_bin(bin.inner);
  const uint32_t end = std::max(place_of_bin(bin.outer), first + 1);
  steps_[first] += bin.count / (end - first);
  steps_[end] -= bin.count / (end - first);
}

Histogram Histogram::Spreader::finish() const {
  // Less than this is left over from the rounding of the running sum.
  constexpr double kLeastCount = 1e-6;
  Histogram histogram;
  double count = 0;
  for (size_t i = 0; i + 1 < steps_.size(); ++i) {
    count += steps_[i];
    histogram.counts_.push_back(count < kLeastCount ? 0 : count);
  }
  return histogram;
}

void Histogram::add(std::span<const float> values, size_t first, size_t stride) {
  counts_.resize(size_t{2} * kBinsPerSign);
  for (size_t i = first; i < values.size(); i += stride) {
    const uint32_t magnitude = std::bit_cast<uint32_t>(values[i]) & 0x7FFFFFFFU;
    // No branch, since after a ReLU it could not be predicted.
    const bool counts = magnitude - 1 < kInfinityBits - 1;
    counts_[place_of_bin(values[i])] +=
        static_cast<double>(static_cast<int64_t>(counts ? stride : 0));
  }
}

std::vector<Histogram::Bin> Histogram::bins() const {
  std::vector<Bin> found;
  for (uint32_t step = 0; step < counts_.size(); ++step) {
    const bool is_negative = step < kBinsPerSign;
    const uint32_t bin = is_negative ? kBinsPerSign - 1 - step : step - kBinsPerSign;
    const float sign = is_negative ? -1 : 1;
    if (const double count = counts_[(is_negative ? kBinsPerSign : 0) + bin]; count > 0) {
      found.push_back({sign * edge_of(bin), sign * edge_of(bin + 1), count});
    }
  }
  return found;
}

}  // namespace plumb
