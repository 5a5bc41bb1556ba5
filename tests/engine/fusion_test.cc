// Which steps a graph becomes. That they give the right numbers is checked too.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engine/random_case.h"

namespace plumb::testing {
namespace {

using ::testing::ElementsAre;

class Fusion : public ::testing::TestWithParam<DType> {
 protected:
  std::vector<std::string> steps(const std::vector<ValueId>& outputs) {
    const Graph finished = graph.finish(outputs);
    expect_faithful(finished, test.inputs);
    std::vector<std::string> kernels = kernels_of(finished, test.inputs);
    std::erase_if(kernels, [](const std::string& kernel) {
      return kernel == "widen" || kernel == "narrow" || kernel == "round";
    });
    return kernels;
  }

  ValueId transposed(ValueId x, const Shape& axes) {
    return graph.op("Transpose", {x}, {{"perm", axes}});
  }

  ValueId image(int64_t channels) {
    return transposed(test.input({1, 9, 9, channels}), {0, 3, 1, 2});
  }
  ValueId pixels(ValueId x) { return transposed(x, {0, 2, 3, 1}); }

  ValueId conv(ValueId x, int64_t channels, int64_t groups = 1) {
    return graph.op(
        "Conv", {x, test.weights({channels, channels / groups, 3, 3}), test.weights({channels})},
        {{"pads", Shape{1, 1, 1, 1}}, {"group", groups}});
  }

  RandomCase test{1, GetParam(), false};
  GraphBuilder& graph = test.graph;
};

INSTANTIATE_TEST_SUITE_P(Types, Fusion, ::testing::Values(DType::Float32, DType::Float16),
                         [](const auto& test) { return std::string(name_of(test.param)); });

TEST_P(Fusion, ResidualBlockStaysChannelsLast) {
  const ValueId x = image(16);
  ValueId y = graph.op("Clip", {conv(x, 16, 16), test.scalar(0), test.scalar(6)});
  y = graph.op("Relu", {graph.op("Add", {conv(y, 16), x})});
  y = graph.op("MaxPool", {y}, {{"kernel_shape", Shape{2, 2}}});
  EXPECT_THAT(steps({graph.op("GlobalAveragePool", {y})}),
              ElementsAre("depthwise", "conv", "pool", "reduce"));
}

TEST_P(Fusion, SpelledOutGeluJoinsItsMatMul) {
  const ValueId product = graph.op("MatMul", {test.input({7, 20}), test.weights({20, 33})});
  const ValueId x = graph.op("Add", {product, test.weights({33})});
  const ValueId erf = graph.op("Erf", {graph.op("Div", {x, test.scalar(1.414F)})});
  const ValueId gated = graph.op("Mul", {x, graph.op("Add", {erf, test.scalar(1)})});
  EXPECT_THAT(steps({graph.op("Mul", {gated, test.scalar(0.5F)})}), ElementsAre("matmul"));
}

TEST_P(Fusion, ChangesOfTypeJoinTheStepBefore) {
  const ValueId wide = graph.op("Cast", {conv(image(16), 16)}, {{"to", int64_t{1}}});
  const ValueId silu = graph.op("Mul", {wide, graph.op("Sigmoid", {wide})});
  EXPECT_THAT(steps({pixels(graph.op("Cast", {silu}, {{"to", int64_t{16}}}))}),
              ElementsAre("conv"));
}

TEST_P(Fusion, ValueWithAnotherReaderIsKept) {
  const ValueId x = conv(image(16), 16);
  EXPECT_THAT(steps({pixels(x), pixels(graph.op("Relu", {x}))}), ElementsAre("conv", "pointwise"));
}

TEST_P(Fusion, LongChainIsCut) {
  ValueId x = test.input({50});
  for (int i = 0; i < 20; ++i) {
    x = graph.op("Selu", {x});
  }
  EXPECT_THAT(steps({x}), ElementsAre("pointwise", "pointwise"));
}

TEST_P(Fusion, AttentionNeedsNoTransposes) {
  const auto heads = [&](const Shape& axes) {
    return transposed(graph.op("Reshape", {test.input({1, 9, 24}), graph.integers({1, 9, 3, 8})}),
                      axes);
  };
  const ValueId scores = graph.op("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})});
  const ValueId weights = graph.op("Softmax", {graph.op("Mul", {scores, test.scalar(0.3F)})});
  EXPECT_THAT(steps({graph.op("MatMul", {weights, heads({0, 2, 1, 3})})}),
              ElementsAre("pack", "attention", "copy"));
}

TEST_P(Fusion, ChannelShuffleIsOneCopy) {
  ValueId x = graph.op("Reshape", {image(24), graph.integers({1, 2, 12, 9, 9})});
  x = graph.op("Reshape", {transposed(x, {0, 2, 1, 3, 4}), graph.integers({1, 24, 9, 9})});
  const std::vector<ValueId> halves = graph.op(
      {.type = "Split", .attributes = {{"axis", int64_t{1}}, {"num_outputs", int64_t{2}}}}, {x}, 2);
  EXPECT_THAT(steps({pixels(conv(halves[1], 12))}), ElementsAre("copy", "conv"));
}

TEST_P(Fusion, TransposedWeightsArePackedOnce) {
  const ValueId y =
      graph.op("Gemm", {test.input({3, 40}), test.weights({30, 40}), test.weights({30})},
               {{"transB", int64_t{1}}});
  EXPECT_THAT(steps({y}), ElementsAre("matmul"));
}

}  // namespace
}  // namespace plumb::testing
