// A few bytes of a model can name sizes in the billions. None may take memory beyond the limits.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>

#include "helpers/expect_error.h"
#include "helpers/graph_builder.h"
#include "ops/evaluate.h"
#include "ops/infer_results.h"
#include "ops/registry.h"
#include "ops/shape_walk.h"

namespace plumb {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using testing::fails_saying;
using testing::GraphBuilder;
using ::testing::HasSubstr;

Operand unknown(const Shape& shape, DType dtype = DType::Float32) {
  return {dtype, shape};
}

Operand known(const Tensor& value) {
  return {value.dtype(), value.shape(), value};
}

void expect_over_a_kibibyte(const OpSpec& spec, const std::vector<Operand>& inputs) {
  SCOPED_TRACE(spec.type);
  const OpPtr op = make_op(spec);
  const auto expand_within = [&](int64_t bytes) {
    infer_results(op, inputs, nullptr, Limits{.tensor_bytes = bytes});
  };
  EXPECT_NO_THROW(expand_within(1 << 20));
  EXPECT_THAT([&] { expand_within(1024); }, fails_saying("<<max-tensor>>"));
}

TEST(VastSizes, ConstantsThatExpansionsMakeUpAreHeldToTheLimit) {
  const Operand one = unknown({1, 1, 1});
  expect_over_a_kibibyte({.type = "RNN"}, {unknown({1, 1000, 1}), one, one});
  expect_over_a_kibibyte({.type = "ConvTranspose", .attributes = {{"output_shape", Shape{1000}}}},
                         {unknown({1, 0, 1}), unknown({0, 1, 1})});
  expect_over_a_kibibyte({.type = "AffineGrid"},
                         {unknown({1, 2, 3}), known(Tensor::vector(Shape{1, 1, 50, 50}))});
  const Operand keys = unknown({1, 1, 500, 1});
  const Operand absent;
  expect_over_a_kibibyte({.type = "Attention"}, {unknown({1, 1, 1, 1}), keys, keys, absent, absent,
                                                 absent, unknown({1}, DType::Int64)});
}

TEST(VastSizes, RoiAlignRefusesTablesFarLargerThanItsResult) {
  const auto with_bins = [](int64_t bins) {
    make_op({.type = "RoiAlign",
             .attributes = {{"sampling_ratio", int64_t{256}}, {"output_width", bins}}});
  };
  EXPECT_NO_THROW(with_bins(256));
  EXPECT_THAT([&] { with_bins(257); }, fails_saying("65,536"));
}

TEST(VastSizes, OnlySmallTensorsAreComputedForTheirShapes) {
  const OpPtr eye = make_op({.type = "EyeLike"});
  EXPECT_TRUE(infer_results(eye, {unknown({2, 2})}).front().value);
  EXPECT_FALSE(infer_results(eye, {unknown({2000, 2000})}).front().value);
  EXPECT_TRUE(is_small_and_known(known(Tensor(DType::Float32, {0, 4}))));
  EXPECT_FALSE(is_small_and_known(known(Tensor(DType::Float32, {0, kMaxElements}))));
}

TEST(VastSizes, UniqueOfAnEmptyTensorIsEmptyOrRefused) {
  const Tensor empty(DType::Float32, {0, kMaxElements});
  const auto unique_along = [&](int64_t axis) {
    GraphBuilder builder;
    const ValueId y = builder.op("Unique", {builder.constant(empty)}, {{"axis", axis}});
    return interpret(builder.finish({y}), {}).front();
  };
  EXPECT_EQ(unique_along(0).shape(), empty.shape());
  EXPECT_THAT([&] { unique_along(1); }, fails_saying("<<max-tensor>>"));
}

TEST(VastSizes, AConvolutionWithoutChannelsGivesItsBias) {
  const Tensor empty(DType::Float32, {1, 0, int64_t{1} << 26});
  const Tensors inputs = {empty, empty, Tensor::vector<float>({3})};
  EXPECT_THAT(evaluate(make_op({.type = "Conv"}), inputs).front().to_doubles(), ElementsAre(3));
}

TEST(VastSizes, ResizeShrinksBeforeItEnlarges) {
  constexpr int64_t kSide = 50'000;  // Its square is over the limit on elements.
  const Tensor column = Tensor::of({kSide, 1}, std::vector<float>(kSide, 2));
  const Tensors inputs = {column, Tensor(), Tensor(), Tensor::vector(Shape{1, kSide})};
  const Tensor row = evaluate(make_op({.type = "Resize"}), inputs).front();
  EXPECT_THAT(row.shape(), ElementsAre(1, kSide));
  EXPECT_THAT(row.to_doubles(), Each(2));
}

TEST(VastSizes, AnIntegerProductOfEndlessSumsIsRefused) {
  const std::vector<Operand> inputs = {unknown({1, kMaxElements}, DType::UInt8),
                                       unknown({kMaxElements, 1}, DType::UInt8)};
  const OpPtr product = make_op({.type = "MatMulInteger"});
  EXPECT_THAT([&] { infer_results(product, inputs); }, fails_saying("the limit is 4,194,304"));
}

/// An If on a condition that is not known, since it is computed from a large tensor.
GraphPtr choice_between(const GraphPtr& first, const GraphPtr& second) {
  GraphBuilder builder;
  const ValueId flags = builder.constant(Tensor(DType::Bool, {2000}));
  const ValueId condition = builder.op("ReduceMax", {flags});
  const ValueId y =
      builder.op("If", {condition}, {{"then_branch", first}, {"else_branch", second}});
  return std::make_shared<const Graph>(builder.finish({y}));
}

TEST(VastSizes, NestedBranchesThatAllFailAreWalkedOnce) {
  GraphBuilder builder;
  const ValueId sum = builder.op("Add", {builder.weights({2}), builder.weights({3})});
  const GraphPtr misfit = std::make_shared<const Graph>(builder.finish({sum}));
  GraphPtr nested = misfit;
  for (int depth = 0; depth < 60; ++depth) {
    nested = choice_between(nested, misfit);
  }
  const ShapeWalk walk(*nested, {});
  ASSERT_TRUE(walk.failure());
  EXPECT_THAT(walk.failure()->message, HasSubstr("do not broadcast"));
}

}  // namespace
}  // namespace plumb
