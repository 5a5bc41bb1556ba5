#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <vector>

#include "kernels/thread_pool.h"
#include "measure/discrepancy.h"
#include "measure/in_parallel.h"
#include "measure/range.h"

namespace plumb {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

Range range_of(const std::vector<float>& values) {
  Range range;
  range.add(values);
  return range;
}

double ratio_of(const std::vector<float>& expected, const std::vector<float>& actual) {
  Discrepancy discrepancy;
  discrepancy.add(expected, actual);
  return discrepancy.sqnr_db();
}

TEST(Range, MergesAndSetsNonFiniteValuesApart) {
  Range range = range_of({3, kNaN, 0});
  range.merge(range_of({-4, kInfinity, 0}));
  EXPECT_EQ(range.extreme(), -4);
  EXPECT_EQ(range.smallest(), 3);
  EXPECT_EQ(range.root_mean_square(), 2.5);
  EXPECT_EQ(range.nans(), 1);
  EXPECT_EQ(range.infinities(), 1);
}

TEST(Range, OverflowsOnlyWhereRoundingDoes) {
  EXPECT_FALSE(range_of({65519, kInfinity}).overflows(DType::Float16));
  EXPECT_TRUE(range_of({-65520}).overflows(DType::Float16));
  EXPECT_FALSE(range_of({1e38F}).overflows(DType::BFloat16));
  EXPECT_FALSE(Range().overflows(DType::Float16));
}

TEST(Discrepancy, GivesWorkedRatios) {
  EXPECT_NEAR(ratio_of({3, 4}, {3, 4.5F}), 20, 1e-9);
  EXPECT_EQ(ratio_of({0, -kInfinity}, {0, -kInfinity}), kExactDb);
  EXPECT_EQ(ratio_of({0}, {1}), -kExactDb);
  EXPECT_EQ(ratio_of({1, 2}, {1, kNaN}), kBrokenDb);
}

TEST(SmallSums, TakeOnlyWhatIsUnderTheLimit) {
  constexpr float kLimit = 0x1p-14F;
  constexpr int kRounds = 3001;
  std::vector<float> floats;
  for (int i = 0; i < kRounds; ++i) {
    floats.insert(floats.end(), {0x1p-24F, 5, -0x1p-20F, kLimit, 0, kNaN, -kInfinity});
  }
  const std::vector<Float16> halves(floats.begin(), floats.end());
  ThreadPool pool(2);
  const HalfSummary summary = summarize(std::span(halves), kLimit, pool);
  for (const SmallSums& sums : {sum_below(floats, kLimit, pool), summary.small}) {
    EXPECT_DOUBLE_EQ(sums.magnitudes, kRounds * (0x1p-24 + 0x1p-20));
    EXPECT_DOUBLE_EQ(sums.squares, kRounds * (0x1p-48 + 0x1p-40));
  }
  EXPECT_EQ(summary.values.max, 5);
  EXPECT_EQ(summary.values.nans, kRounds);
}

}  // namespace
}  // namespace plumb
