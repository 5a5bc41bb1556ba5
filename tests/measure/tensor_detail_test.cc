#include "measure/tensor_detail.h"

#include <gtest/gtest.h>

#include <numeric>

namespace plumb {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

Tensor filled(const Shape& shape, float value) {
  return Tensor::of(shape, std::vector(static_cast<size_t>(element_count(shape)), value));
}

int64_t count_from(const TensorDetail& detail, double octave) {
  return detail.magnitudes().at(static_cast<size_t>(2 * (octave - TensorDetail::kLowestOctave)));
}

TEST(TensorDetail, CountsMagnitudesByHalfOctaves) {
  TensorDetail detail;
  detail.add(Tensor::vector<float>({1, -1.41F, 1.42F, 65536, 3.4e38F, 0, kNaN, kInfinity}), 0);
  EXPECT_EQ(count_from(detail, 0), 2);
  EXPECT_EQ(count_from(detail, 0.5), 1);
  EXPECT_EQ(count_from(detail, 16), 1);
  EXPECT_EQ(count_from(detail, 127.5), 1);
  EXPECT_EQ(std::reduce(detail.magnitudes().begin(), detail.magnitudes().end()), 5);
}

TEST(TensorDetail, TellsWhatBecameOfFiniteValuesOnly) {
  const Tensor expected = Tensor::vector<float>({1, 2, 3, 0, -kInfinity, kNaN});
  TensorDetail detail;
  detail.add(expected, 0);
  detail.compare(expected, Tensor::vector<float>({kInfinity, kNaN, 0, 0, -kInfinity, kNaN}), "a");
  EXPECT_EQ(detail.fates().infinite, 1);
  EXPECT_EQ(detail.fates().nan, 1);
  EXPECT_EQ(detail.fates().lost, 1);
}

TEST(TensorDetail, PoolsChannelsAndPassesOverOtherSizes) {
  TensorDetail detail;
  detail.add(Tensor::of<float>({2, 2, 2}, {1, 2, 10, 20, -3, 0, 30, 5}), 1);
  detail.add(filled({1, 3, 2}, 99), 1);
  detail.add(filled({}, 99), 0);
  ASSERT_EQ(detail.channels().size(), 2);
  EXPECT_EQ(detail.channels()[0].min, -3);
  EXPECT_EQ(detail.channels()[0].max, 2);
  EXPECT_EQ(detail.channels()[1].min, 5);
  EXPECT_EQ(detail.channels()[1].max, 30);
  EXPECT_EQ(detail.range().max(), 99);
}

TEST(TensorDetail, KeepsTheWorstSample) {
  const Tensor expected = filled({4}, 1);
  TensorDetail detail;
  detail.add(expected, 0);
  detail.compare(expected, filled({4}, 1.01F), "near");
  detail.compare(expected, filled({4}, 1.1F), "far");
  detail.compare(expected, expected, "same");
  detail.compare(expected, filled({5}, 9), "another shape");
  const TensorDetail::Worst worst = detail.worst().value_or(TensorDetail::Worst{});
  EXPECT_EQ(worst.sample, "far");
  EXPECT_NEAR(worst.sqnr_db, 20, 1e-3);
}

TEST(ErrorMap, FindsOneWrongPixelWhateverTheLayout) {
  for (const size_t channel_axis : {size_t{1}, size_t{3}}) {
    const bool is_planar = channel_axis == 1;
    const Tensor expected = filled(is_planar ? Shape{1, 3, 10, 128} : Shape{1, 10, 128, 3}, 1);
    Tensor actual = expected.clone();
    const size_t pixel = 7 * 128 + 101;
    actual.mutable_values<float>()[is_planar ? 1280 + pixel : 3 * pixel + 1] = kNaN;

    const ErrorMap map = map_errors(expected, actual, channel_axis);
    ASSERT_EQ(map.cells.size(), 10 * 64);
    for (size_t cell = 0; cell < map.cells.size(); ++cell) {
      EXPECT_EQ(map.cells[cell].sqnr_db(), cell == 7 * 64 + 50 ? kBrokenDb : kExactDb) << cell;
    }
  }
}

TEST(ErrorMap, KeepsTheChannelsOfWeightsApart) {
  const Tensor weights = filled({16, 8, 3, 3}, 1);
  const ErrorMap map = map_errors(weights, weights, 0);
  EXPECT_EQ(map.row_axis, 0);
  EXPECT_EQ(map.column_axis, 1);
}

}  // namespace
}  // namespace plumb
