// The 16-bit formats, judged by arithmetic on their definition rather than by bit tricks.

#include "tensor/narrow_float.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "tensor/tensor.h"

namespace plumb {
namespace {

constexpr uint32_t kSign = 0x8000;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <typename T>
class NarrowFloat : public ::testing::Test {
 protected:
  static constexpr int kFractionBits = std::is_same_v<T, Float16> ? 10 : 7;
  static constexpr int kBias = std::is_same_v<T, Float16> ? 15 : 127;
  static constexpr uint32_t kInfinityBits = (2U * kBias + 1) << kFractionBits;

  /// Of a positive pattern. Infinity's gives the power of two that follows the largest number.
  static double defined_value(uint32_t bits) {
    const auto exponent = static_cast<int>(bits >> kFractionBits);
    const double fraction = std::ldexp(bits % (1U << kFractionBits), -kFractionBits);
    return exponent == 0 ? std::ldexp(fraction, 1 - kBias)
                         : std::ldexp(1 + fraction, exponent - kBias);
  }

  static float decoded(uint32_t bits) {
    return static_cast<float>(std::bit_cast<T>(static_cast<uint16_t>(bits)));
  }

  static bool rounds_to(float value, uint32_t bits) {
    return T(value).bits == bits && T(-value).bits == (bits | kSign);
  }
};

using NarrowTypes = ::testing::Types<Float16, BFloat16>;
TYPED_TEST_SUITE(NarrowFloat, NarrowTypes, );

TYPED_TEST(NarrowFloat, DecodesEveryPattern) {
  for (uint32_t bits = 0; bits < this->kInfinityBits; ++bits) {
    ASSERT_EQ(this->decoded(bits), this->defined_value(bits)) << bits;
    ASSERT_EQ(this->decoded(bits | kSign), -this->defined_value(bits)) << bits;
  }
  EXPECT_TRUE(std::signbit(this->decoded(kSign)));
  EXPECT_EQ(this->decoded(this->kInfinityBits), kInfinity);
  EXPECT_EQ(this->decoded(this->kInfinityBits | kSign), -kInfinity);
  for (uint32_t bits = this->kInfinityBits + 1; bits < kSign; ++bits) {
    ASSERT_TRUE(std::isnan(this->decoded(bits)) && std::isnan(this->decoded(bits | kSign))) << bits;
  }
}

TYPED_TEST(NarrowFloat, RoundsToNearestEvenAroundEveryBoundary) {
  for (uint32_t below = 0; below < this->kInfinityBits; ++below) {
    const uint32_t above = below + 1;
    const auto low = static_cast<float>(this->defined_value(below));
    const auto high = static_cast<float>(this->defined_value(above));
    const auto tie = static_cast<float>((low + this->defined_value(above)) / 2);
    ASSERT_TRUE(this->rounds_to(low, below)) << below;
    ASSERT_TRUE(this->rounds_to(std::nextafter(low, kInfinity), below)) << below;
    ASSERT_TRUE(this->rounds_to(std::nextafter(tie, 0.0F), below)) << below;
    ASSERT_TRUE(this->rounds_to(tie, below % 2 == 0 ? below : above)) << below;
    ASSERT_TRUE(this->rounds_to(std::nextafter(tie, kInfinity), above)) << below;
    ASSERT_TRUE(this->rounds_to(std::nextafter(high, 0.0F), above)) << below;
  }
  EXPECT_TRUE(this->rounds_to(std::numeric_limits<float>::max(), this->kInfinityBits));
  EXPECT_TRUE(this->rounds_to(kInfinity, this->kInfinityBits));
}

TYPED_TEST(NarrowFloat, KeepsNaNWhereverItsPayloadLies) {
  for (uint32_t bit = 0; bit < 23; ++bit) {
    for (const uint32_t payload : {1U << bit, (2U << bit) - 1}) {
      const auto nan = std::bit_cast<float>(0x7F800000U | payload);
      EXPECT_TRUE(std::isnan(static_cast<float>(TypeParam(nan)))) << payload;
    }
  }
}

TYPED_TEST(NarrowFloat, RoundsDoublesOnlyOnce) {
  // By way of the nearest float, each of these would land on a tie.
  std::vector<double> nearly_ties;
  for (uint32_t below = 0; below < this->kInfinityBits; ++below) {
    const double tie = (this->defined_value(below) + this->defined_value(below + 1)) / 2;
    nearly_ties.push_back(std::nextafter(tie, 0.0));
    nearly_ties.push_back(std::nextafter(tie, HUGE_VAL));
  }
  const Tensor narrow = Tensor::vector(nearly_ties).converted(kDTypeOf<TypeParam>);
  for (size_t i = 0; i < nearly_ties.size(); ++i) {
    ASSERT_EQ(narrow.values<TypeParam>()[i].bits, (i + 1) / 2) << nearly_ties[i];
  }
}

TYPED_TEST(NarrowFloat, StatesItsLimits) {
  const FloatFormat format = format_of(kDTypeOf<TypeParam>);
  EXPECT_EQ(format.largest, this->defined_value(this->kInfinityBits - 1));
  EXPECT_EQ(format.smallest_normal, this->defined_value(1U << this->kFractionBits));
  EXPECT_EQ(format.smallest, this->defined_value(1));
  EXPECT_EQ(format.precision_bits, this->kFractionBits + 1);
}

}  // namespace
}  // namespace plumb
