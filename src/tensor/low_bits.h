#pragma once

// The 4-bit integers and 8-bit floats in which quantized tensors are stored. In memory, each
// element takes a byte, so that any operator can move it; files pack 4-bit ones two to a byte.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace plumb {

/// From -8 to 7, with its sign extended over the byte.
struct Int4 {
  int8_t value = 0;
};

/// From 0 to 15.
struct UInt4 {
  uint8_t value = 0;
};

/// One of the Open Compute Project's two 8-bit floats. Conversions round to nearest, ties to even,
/// and keep subnormals and NaN.
template <uint32_t kFractionBits, uint32_t kBias, uint32_t kLargestBits, bool kHasInfinity>
struct Float8 {
  uint8_t bits = 0;

  Float8() = default;

  /// What is too large, infinity included, becomes the largest number.
  explicit Float8(float value) : bits(encode(value, kLargestBits)) {}

  /// What is too large becomes infinity or, in the format that has none, NaN.
  static Float8 without_saturation(float value) {
    Float8 result;
    result.bits = encode(value, kLargestBits + 1);
    return result;
  }

  explicit operator float() const {
    const uint32_t magnitude = bits & 0x7FU;
    float value = std::bit_cast<float>((magnitude << kDroppedBits) + kExponentShift);
    if (magnitude < (1U << kFractionBits)) {
      value = static_cast<float>(magnitude) * kSmallest;
    } else if (magnitude > kLargestBits) {
      value = kHasInfinity && magnitude == kLargestBits + 1
                  ? std::numeric_limits<float>::infinity()
                  : std::numeric_limits<float>::quiet_NaN();
    }
    return (bits & 0x80U) != 0 ? -value : value;
  }

 private:
  static constexpr uint32_t kDroppedBits = 23 - kFractionBits;
  static constexpr uint32_t kExponentShift = (127 - kBias) << 23U;
  static constexpr float kSmallestNormal = std::bit_cast<float>(kExponentShift + (1U << 23U));
  static constexpr float kSmallest = kSmallestNormal / (1U << kFractionBits);

  static uint8_t encode(float value, uint32_t overflow) {
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t sign = (word >> 24U) & 0x80U;
    const uint32_t magnitude = word & 0x7FFFFFFFU;
    if (std::isnan(value)) {
      return static_cast<uint8_t>(sign | 0x7FU);
    }
    if (std::abs(value) < kSmallestNormal) {
      // Floats near this one are as far apart as the subnormals, so the sum does the rounding.
      constexpr float kRounder = kSmallest * 0x1p23F;
      const auto sum = std::bit_cast<uint32_t>(std::abs(value) + kRounder);
      return static_cast<uint8_t>(sign | (sum - std::bit_cast<uint32_t>(kRounder)));
    }
    const uint32_t half = (1U << (kDroppedBits - 1)) - 1 + ((magnitude >> kDroppedBits) & 1U);
    const uint32_t rounded = (magnitude - kExponentShift + half) >> kDroppedBits;
    return static_cast<uint8_t>(sign | std::min(rounded, overflow));
  }
};

}  // namespace plumb
