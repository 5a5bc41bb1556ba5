#pragma once

// The two 16-bit floating-point formats. Conversions round to nearest, ties to even, overflow to
// infinity, and keep subnormals and NaN.

#include <bit>
#include <cstdint>

namespace plumb {

/// IEEE 754 binary16.
struct Float16 {
  uint16_t bits = 0;

  Float16() = default;
  explicit Float16(float value) : bits(encode(value)) {}
  explicit operator float() const { return decode(bits); }

 private:
  static constexpr uint32_t kExponentShift = (127U - 15U) << 23U;

  static uint16_t encode(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t sign = (word >> 16U) & 0x8000U;
    const uint32_t magnitude = word & 0x7FFFFFFFU;
    if (magnitude > 0x7F800000U) {
      return static_cast<uint16_t>(sign | 0x7E00U | ((magnitude >> 13U) & 0x3FFU));
    }
    if (magnitude >= std::bit_cast<uint32_t>(65520.0F)) {
      return static_cast<uint16_t>(sign | 0x7C00U);
    }
    if (magnitude < std::bit_cast<uint32_t>(0x1p-14F)) {
      // Floats near one half are 2^-24 apart, as subnormal halves are, so the sum does the
      // rounding.
      const auto sum = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F);
      return static_cast<uint16_t>(sign | (sum - std::bit_cast<uint32_t>(0.5F)));
    }
    const uint32_t odd = (magnitude >> 13U) & 1U;
    return static_cast<uint16_t>(sign | ((magnitude - kExponentShift + 0xFFFU + odd) >> 13U));
  }

  static float decode(uint32_t half) {
    const uint32_t sign = (half & 0x8000U) << 16U;
    const uint32_t magnitude = half & 0x7FFFU;
    if (magnitude >= 0x7C00U) {
      return std::bit_cast<float>(sign | 0x7F800000U | (magnitude << 13U));
    }
    if (magnitude < 0x400U) {
      const float subnormal = static_cast<float>(magnitude) * 0x1p-24F;
      return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(subnormal));
    }
    return std::bit_cast<float>(sign | ((magnitude << 13U) + kExponentShift));
  }
};

/// The upper half of a float32: its range, with 8 bits of precision.
struct BFloat16 {
  uint16_t bits = 0;

  BFloat16() = default;
  explicit BFloat16(float value) : bits(encode(value)) {}
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16U); }

 private:
  static uint16_t encode(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    if ((word & 0x7FFFFFFFU) > 0x7F800000U) {
      return static_cast<uint16_t>((word >> 16U) | 0x40U);
    }
    return static_cast<uint16_t>((word + 0x7FFFU + ((word >> 16U) & 1U)) >> 16U);
  }
};

}  // namespace plumb
