#include "tensor/tensor.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "helpers/expect_error.h"

namespace plumb {
namespace {

using ::testing::ElementsAre;
using testing::fails_saying;

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();

TEST(Shape, CountsElementsWithinTheLimits) {
  EXPECT_EQ(element_count(Shape{}), 1);
  EXPECT_EQ(element_count(Shape{2, 0, 3}), 0);
  EXPECT_EQ(element_count(Shape{2, kMaxElements / 2}), kMaxElements);
  EXPECT_THAT([] { element_count(Shape{2, -7}); }, fails_saying("negative"));
  EXPECT_THAT([] { element_count(Shape{kLargest, kLargest}); }, fails_saying("limit"));
  EXPECT_THAT([] { element_count(Shape{0, kLargest}); }, fails_saying("limit"));
  EXPECT_THAT([] { element_count(Shape(kMaxRank + 1, 1)); }, fails_saying("17 axes"));
}

TEST(Shape, BroadcastsAsNumPyDoes) {
  EXPECT_THAT(broadcast({8, 1, 6, 1}, {7, 1, 5}), ElementsAre(8, 7, 6, 5));
  EXPECT_THAT(broadcast({1}, {3, 0}), ElementsAre(3, 0));
  EXPECT_THAT([] { broadcast({2, 1}, {8, 4, 3}); }, fails_saying("differ on axis 1"));
}

TEST(Shape, StridesAndAxes) {
  EXPECT_THAT(strides_of({2, 3, 4}), ElementsAre(12, 4, 1));
  EXPECT_EQ(resolve_axis(-3, 3), 0U);
  EXPECT_THAT([] { resolve_axis(3, 3); }, fails_saying("no axis 3"));
  EXPECT_THAT([] { resolve_axis(-kLargest - 1, 3); }, fails_saying("no axis"));
}

TEST(Shape, OpenSizesFitAnything) {
  const DeclaredShape declared = {{.symbol = "batch"}, {.size = 3}, {}};
  EXPECT_EQ(to_string(declared), "[batch]x3x?");
  EXPECT_TRUE(fits(declared, {5, 3, 0}));
  EXPECT_FALSE(fits(declared, {5, 4, 1}));
  EXPECT_FALSE(fits(declared, {5, 3}));
}

TEST(DType, NamesWhatItLacks) {
  EXPECT_EQ(dtype_from_onnx(16), DType::BFloat16);
  EXPECT_THAT([] { dtype_from_onnx(8); }, fails_saying("string is not supported"));
  EXPECT_THAT([] { dtype_from_onnx(kLargest); }, fails_saying("not the number"));
}

TEST(Tensor, StartsAsAlignedZeros) {
  const Tensor tensor(DType::Int16, {3});
  EXPECT_THAT(tensor.to_int64s(), ElementsAre(0, 0, 0));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.data()) % 64, 0U);
}

TEST(Tensor, ViewsShareAndClonesDoNot) {
  Tensor tensor = Tensor::vector<float>({1, 2});
  const Tensor view = tensor.reshaped({2, 1});
  const Tensor clone = tensor.clone();
  tensor.mutable_values<float>()[0] = 9;
  tensor = {};
  EXPECT_THAT(view.to_doubles(), ElementsAre(9, 2));
  EXPECT_THAT(clone.to_doubles(), ElementsAre(1, 2));
}

TEST(Tensor, RefusesTheWrongTypeOrSize) {
  const Tensor tensor = Tensor::vector<float>({1, 2});
  EXPECT_THAT([&] { tensor.values<int32_t>(); }, fails_saying("of int32, found float32"));
  EXPECT_THAT([&] { tensor.reshaped({3}); }, fails_saying("expected 3 elements"));
  EXPECT_THAT([&] { tensor.to_double(); }, fails_saying("expected 1 element"));
}

TEST(Tensor, FloatsTruncateAndSaturateButIntegersWrap) {
  const Tensor floats = Tensor::vector<float>({-1.9F, 300, -HUGE_VALF, std::nanf(""), 0x1p63F});
  EXPECT_THAT(floats.converted(DType::Int8).to_int64s(), ElementsAre(-1, 127, -128, 0, 127));
  EXPECT_THAT(floats.to_int64s(), ElementsAre(-1, 300, -kLargest - 1, 0, kLargest));
  const Tensor integers = Tensor::vector<int32_t>({-1, 256, 0});
  EXPECT_THAT(integers.converted(DType::UInt8).to_int64s(), ElementsAre(255, 0, 0));
  EXPECT_THAT(integers.converted(DType::Bool).to_int64s(), ElementsAre(1, 1, 0));
}

TEST(Tensor, DeferredElementsAreKeptOnlyOnceTheyAreAskedFor) {
  int fills = 0;
  const Tensor tensor = Tensor::deferred(DType::UInt8, {2, 2}, [&](std::span<std::byte> elements) {
    ++fills;
    std::fill(elements.begin(), elements.end(), std::byte{7});
  });
  const Tensor flat = tensor.reshaped({4});
  const void* address = flat.address();
  EXPECT_EQ(fills, 0);

  EXPECT_THAT(flat.in_passing().values<uint8_t>(), ElementsAre(7, 7, 7, 7));
  EXPECT_THAT(tensor.to_int64s(), ElementsAre(7, 7, 7, 7));
  EXPECT_EQ(fills, 2);
  EXPECT_TRUE(tensor.is_deferred());

  EXPECT_THAT(flat.values<uint8_t>(), ElementsAre(7, 7, 7, 7));
  EXPECT_FALSE(tensor.is_deferred());
  EXPECT_EQ(tensor.data(), address);
  EXPECT_EQ(tensor.in_passing().data(), address);
  EXPECT_EQ(fills, 3);
}

}  // namespace
}  // namespace plumb
