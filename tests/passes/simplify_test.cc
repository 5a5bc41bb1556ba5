#include "passes/simplify.h"

#include <gmock/gmock.h>

#include <cmath>

#include "helpers/graph_builder.h"
#include "ops/evaluate.h"

namespace plumb {
namespace {

using ::testing::ElementsAre;
using testing::GraphBuilder;
using Names = std::vector<std::string>;

Names types_of(const Graph& graph) {
  Names types;
  for (const Node& node : graph.nodes()) {
    types.push_back(node.op->type());
  }
  return types;
}

Attributes cast_to(DType type) {
  return {{"to", static_cast<int64_t>(type)}};
}

ValueId batch_norm(GraphBuilder& net, ValueId x, int64_t channels) {
  return net.op("BatchNormalization",
                {x, net.weights({channels}), net.weights({channels}), net.weights({channels}),
                 net.op("Exp", {net.weights({channels})})},
                {{"epsilon", 0.1F}});
}

TEST(FoldConstants, RoundsEachStepToItsOwnType) {
  GraphBuilder net;
  const ValueId half = net.op("Cast", {net.scalar(300)}, cast_to(DType::Float16));
  const Graph folded = simplify(net.finish({net.op("Sqrt", {net.op("Mul", {half, half})})}));
  EXPECT_TRUE(folded.nodes().empty());
  const Tensor& result = folded.constant(folded.outputs().front());
  EXPECT_EQ(result.dtype(), DType::Float16);
  EXPECT_TRUE(std::isinf(result.to_double()));
}

TEST(FoldConstants, LeavesWhatGrowsFailsOrDequantizes) {
  GraphBuilder net;
  const ValueId codes = net.constant(Tensor::vector<int8_t>({1, 2}));
  const Graph graph = net.finish({net.op("Expand", {net.scalar(1), net.integers({40'000, 40'000})}),
                                  net.op("Reshape", {net.weights({6}), net.integers({4})}),
                                  net.op("DequantizeLinear", {codes, net.scalar(2)}),
                                  net.op("Transpose", {net.weights({100, 100})})});
  EXPECT_THAT(types_of(simplify(graph)), ElementsAre("Expand", "Reshape", "DequantizeLinear"));
}

TEST(Simplify, ReachesIntoBodies) {
  GraphBuilder inner;
  const auto branch =
      std::make_shared<const Graph>(inner.finish({inner.op("Neg", {inner.scalar(2)})}));
  GraphBuilder net;
  const ValueId chosen = net.op("If", {net.input("which", {}, DType::Bool)},
                                {{"then_branch", branch}, {"else_branch", branch}});
  const Graph simple = simplify(net.finish({chosen}));
  EXPECT_TRUE(bodies_of(simple.node(0)).front()->nodes().empty());
  EXPECT_EQ(interpret(simple, {Tensor::scalar(true)}).front().to_double(), -2);
}

struct Layer {
  std::string type;
  Shape input;
  Shape weights;
  std::optional<Shape> bias;
  Attributes attributes;
};

TEST(FoldBatchNorms, KeepsTheResultAndBothSources) {
  constexpr int64_t kChannels = 6;
  const std::vector<Layer> layers = {
      {"Conv", {2, 4, 5, 5}, {6, 2, 3, 3}, Shape{6}, {{"group", int64_t{2}}}},
      {"Conv", {1, 4, 7}, {6, 4, 1}},
      {"ConvTranspose", {1, 4, 3, 3}, {4, 3, 2, 2}, Shape{6}, {{"group", int64_t{2}}}},
      {"Gemm", {3, 4}, {4, 6}, Shape{1, 6}, {{"alpha", 2.0F}, {"beta", 0.5F}}},
      {"Gemm", {3, 4}, {6, 4}, Shape{}, {{"transB", int64_t{1}}}},
  };
  std::mt19937 random(1);
  for (const Layer& layer : layers) {
    GraphBuilder net;
    const ValueId x = net.op(layer.type,
                             {net.input("x", layer.input), net.weights(layer.weights),
                              layer.bias ? net.weights(*layer.bias) : kNone},
                             layer.attributes);
    const ValueId y = batch_norm(net, x, kChannels);
    const Graph graph = net.finish({y});
    const Graph folded = simplify(graph);

    ASSERT_THAT(types_of(folded), ElementsAre(layer.type));
    EXPECT_EQ(folded.node(0).name, net.name(x));
    EXPECT_THAT(folded.node(0).sources, ElementsAre(net.name(x), net.name(y)));
    const Tensors inputs = {testing::random_tensor(layer.input, random)};
    EXPECT_THAT(interpret(folded, inputs).front().to_doubles(),
                ::testing::Pointwise(::testing::DoubleNear(1e-4),
                                     interpret(graph, inputs).front().to_doubles()));
  }
}

TEST(FoldBatchNorms, LeavesASharedResultAndABiasThatVariesByRow) {
  GraphBuilder net;
  const ValueId x = net.input("x", {3, 4});
  const ValueId shared = net.op("Gemm", {x, net.weights({4, 3})});
  const ValueId by_row = net.op("Gemm", {x, net.weights({4, 3}), net.weights({3, 1})});
  const Graph graph = net.finish({shared, batch_norm(net, shared, 3), batch_norm(net, by_row, 3)});
  EXPECT_THAT(types_of(simplify(graph)),
              ElementsAre("Gemm", "Gemm", "BatchNormalization", "BatchNormalization"));
}

}  // namespace
}  // namespace plumb
