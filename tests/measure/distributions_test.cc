#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "helpers/graph_builder.h"
#include "measure/channels.h"
#include "measure/histogram.h"

namespace plumb {
namespace {

using ::testing::ElementsAre;

TEST(Histogram, PutsEachValueInANarrowBinInOrder) {
  const std::vector<float> values = {-3e8F, -1, -1e-7F, 2e-9F, 0.7F, 5e6F};
  Histogram histogram;
  histogram.add(values);
  histogram.add(values);
  const std::vector<Histogram::Bin> bins = histogram.bins();
  ASSERT_EQ(bins.size(), values.size());
  for (size_t i = 0; i < bins.size(); ++i) {
    EXPECT_EQ(bins[i].count, 2);
    EXPECT_GE(values[i] / bins[i].inner, 1);
    EXPECT_LT(values[i] / bins[i].outer, 1);
    EXPECT_LE(bins[i].outer / bins[i].inner, 1 + 1.0 / 64);
  }
}

TEST(Histogram, LeavesOutZerosAndWhatIsNotFinite) {
  Histogram histogram;
  histogram.add(std::vector{0.0F, -0.0F, std::nanf(""), -std::numeric_limits<float>::infinity()});
  EXPECT_TRUE(histogram.bins().empty());
}

TEST(Histogram, CountsAStridedValueForThoseItSkips) {
  Histogram histogram;
  histogram.add(std::vector<float>{9, 1, 9, 9, 1, 9}, 1, 3);
  ASSERT_EQ(histogram.bins().size(), 1);
  EXPECT_EQ(histogram.bins().front().inner, 1);
  EXPECT_EQ(histogram.bins().front().count, 6);
}

std::vector<double> channel_of(const Tensor& tensor, size_t axis, size_t channel) {
  const std::vector<double> all = tensor.to_doubles();
  const auto run = static_cast<size_t>(strides_of(tensor.shape())[axis]);
  std::vector<double> values;
  for (size_t i = 0; i < all.size(); ++i) {
    if (i / run % static_cast<size_t>(tensor.shape()[axis]) == channel) {
      values.push_back(all[i]);
    }
  }
  return values;
}

TEST(ChannelStatistics, AgreeWithPlainSumsAlongEveryAxis) {
  std::mt19937 random(1);
  const Tensor tensor = testing::random_tensor({3, 70, 9, 5}, random);
  for (size_t axis = 0; axis < tensor.rank(); ++axis) {
    ChannelStatistics statistics;
    statistics.add(tensor, axis);
    statistics.add(tensor, axis);
    ASSERT_EQ(statistics.channel_count(), tensor.shape()[axis]);
    const std::vector<double> means = channel_means(tensor, axis);
    for (size_t channel = 0; channel < statistics.channel_count(); ++channel) {
      const std::vector<double> values = channel_of(tensor, axis, channel);
      double peak = 0;
      double mean = 0;
      double power = 0;
      for (const double value : values) {
        peak = std::max(peak, std::abs(value));
        mean += value / static_cast<double>(values.size());
        power += value * value / static_cast<double>(values.size());
      }
      EXPECT_EQ(statistics.peak(channel), peak);
      EXPECT_NEAR(statistics.mean(channel), mean, 1e-5);
      EXPECT_NEAR(statistics.variance(channel), power - mean * mean, 1e-4);
      EXPECT_NEAR(means[channel], mean, 1e-5);
    }
  }
}

TEST(Channels, HaveRectifiedMeans) {
  const Tensor tensor = Tensor::of<float>({2, 4}, {-8, 0, 1, 3, -1, -2, -3, 4});
  EXPECT_THAT(rectified_means(tensor, 0), ::testing::ElementsAre(1, 1));
  EXPECT_THAT(positive_shares(tensor, 0), ::testing::ElementsAre(0.5, 0.25));
}

TEST(ChannelHistograms, ExpectATailAsFarAsTheHalvesDisagree) {
  const auto count_over = [](float limit, float earlier, float later) {
    HalfStatistics halves;
    halves.front().add(Tensor::of<float>({1}, {earlier}), 0);
    halves.back().add(Tensor::of<float>({1}, {later}), 0);
    ChannelHistograms histograms;
    histograms.add(Tensor::of<float>({1, 2}, {earlier, later}), 0, 0, 1, later);
    double count = 0;
    for (const Histogram::Bin& bin : histograms.scaled(std::vector{1.0F}, halves).bins()) {
      count += bin.inner >= limit ? bin.count : 0;
    }
    return count;
  };
  EXPECT_EQ(count_over(11, 10, 10), 0);
  // The tail's mean length is then 5, and one value in e passes that.
  EXPECT_NEAR(count_over(15, 10 - 10 * std::log(2.0F), 10), std::exp(-1), 0.02);
}

TEST(Channels, AreSubtractedFromAlongTheirAxis) {
  Tensor tensor = Tensor::of<float>({2, 2}, {1, 2, 3, 4});
  subtract_from_channels(tensor, 0, std::vector<float>{1, 2});
  EXPECT_THAT(tensor.to_doubles(), ElementsAre(0, 1, 1, 2));
  subtract_from_channels(tensor, 1, std::vector<float>{0, 1});
  EXPECT_THAT(tensor.to_doubles(), ElementsAre(0, 0, 1, 1));
}

}  // namespace
}  // namespace plumb
