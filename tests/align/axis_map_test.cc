#include "align/axis_map.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

namespace plumb {
namespace {

Tensor counting(const Shape& shape) {
  std::vector<float> values(element_count(shape));
  std::iota(values.begin(), values.end(), 0.0F);
  return Tensor::vector(values).reshaped(shape);
}

TEST(AxisMaps, FindChannelsLastWithoutABatch) {
  const std::vector<AxisMap> maps = axis_maps({1, 2, 1, 3}, {3, 2});
  ASSERT_EQ(maps.size(), 1);
  EXPECT_THAT(maps[0].apply(counting({1, 2, 1, 3})).to_doubles(),
              ::testing::ElementsAre(0, 3, 1, 4, 2, 5));
}

TEST(AxisMaps, OfferEachOrderOfEqualAxesWithThePlainestFirst) {
  const std::vector<AxisMap> maps = axis_maps({2, 2, 2}, {2, 2, 2});
  EXPECT_EQ(maps.size(), 6);
  EXPECT_TRUE(maps.at(0).is_identity());
  EXPECT_TRUE(axis_maps({2, 3}, {4, 2}).empty());
}

TEST(AxisMaps, AreUndoneByTheirInverseAndTellEachElementsSource) {
  const Tensor x = counting({1, 3, 4, 4});
  const std::vector<AxisMap> maps = axis_maps(x.shape(), {4, 4, 1, 3});
  ASSERT_EQ(maps.size(), 2);
  for (const AxisMap& map : maps) {
    const Tensor back = map.inverse().apply(map.apply(x));
    EXPECT_EQ(back.shape(), x.shape());
    EXPECT_EQ(back.to_doubles(), x.to_doubles());
    const std::vector<double> moved = map.apply(x).to_doubles();
    for (int64_t i = 0; i < x.size(); ++i) {
      EXPECT_EQ(map.source_of(i, x.shape()), moved[i]);
    }
  }
}

}  // namespace
}  // namespace plumb
