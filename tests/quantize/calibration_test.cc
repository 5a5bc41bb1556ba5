#include "quantize/calibration.h"

#include <gmock/gmock.h>

#include <cmath>

#include "helpers/graph_builder.h"

namespace plumb {
namespace {

std::vector<float> normal_values(int64_t count) {
  std::mt19937 random(3);
  const Tensor tensor = testing::random_tensor({count}, random);
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

TensorStatistics statistics_of(const std::vector<float>& values) {
  TensorStatistics statistics;
  statistics.range.add(values);
  statistics.histogram.add(values);
  return statistics;
}

TEST(QuantParams, HasTheWorkedScalesAndZeroPoints) {
  const QuantParams asymmetric = activation_params({-1, 4.1F}, 8, {});
  EXPECT_FLOAT_EQ(asymmetric.scale, 0.02F);
  EXPECT_EQ(asymmetric.zero_point, 50);
  EXPECT_EQ(activation_params({0, 1}, 8, {.symmetric = true}).most, 255);
  EXPECT_EQ(activation_params({-4, 3}, 8, {.symmetric = true, .power_of_two = true}).scale,
            0x1p-5F);
  EXPECT_EQ(weight_params(0, 8, {}).scale, 1);
}

TEST(Calibration, MseFindsTheKnownOptimumOfANormalDistribution) {
  // Max (1960): the best uniform quantizer of 16 levels has a step of 0.335 deviations.
  const Scheme scheme{.symmetric = true};
  const Interval extent =
      choose_extent(statistics_of(normal_values(50'000)), Calibration::Mse, 4, scheme);
  EXPECT_NEAR(activation_params(extent, 4, scheme).scale, 0.335, 0.03);
}

TEST(Calibration, PercentileAndEntropyLeaveOutAStrayValue) {
  std::vector<float> values = normal_values(50'000);
  values.front() = 100;
  const TensorStatistics statistics = statistics_of(values);
  EXPECT_EQ(choose_extent(statistics, Calibration::MinMax, 8, {}).high, 100);
  for (const Calibration method : {Calibration::Percentile, Calibration::Entropy}) {
    const float high = choose_extent(statistics, method, 8, {}).high;
    EXPECT_GT(high, 3);
    EXPECT_LT(high, 100.0 / 8);
  }
}

}  // namespace
}  // namespace plumb
