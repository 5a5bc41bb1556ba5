// Scaling groups of channels, against the plain operators: any factors leave the results the same.

#include <gmock/gmock.h>

#include <cmath>
#include <functional>
#include <map>
#include <random>

#include "helpers/graph_builder.h"
#include "helpers/small_images.h"
#include "quantize/channels/channel_scaling.h"

namespace plumb {
namespace {

using testing::conv;
using testing::difference;
using testing::GraphBuilder;
using testing::input_shape;
using testing::kSide;

using Integers = std::vector<int64_t>;

struct Between {
  const char* name;
  std::function<ValueId(GraphBuilder&, ValueId)>
      build;          // from a convolution's result to the output
  size_t multiplies;  // the Mul nodes that must be added
};

ValueId relu(GraphBuilder& net, ValueId x) {
  return net.op("Relu", {x});
}

ValueId silu(GraphBuilder& net, ValueId x) {
  return net.op("Mul", {x, net.op("Sigmoid", {x})});
}

ValueId tokens(GraphBuilder& net, ValueId x) {
  const ValueId rows = net.op("Reshape", {x, net.integers({1, 2, kSide * kSide})});
  return net.op("Transpose", {rows}, {{"perm", Integers{0, 2, 1}}});
}

ValueId linear(GraphBuilder& net, ValueId x) {
  return net.op("Add", {net.op("MatMul", {x, net.weights({2, 2})}), net.weights({2})});
}

ValueId norm(GraphBuilder& net, ValueId x) {
  return net.op("LayerNormalization", {x, net.weights({2}), net.weights({2})}, {{"epsilon", 1.0F}});
}

ValueId squeeze_and_excite(GraphBuilder& net, ValueId x) {
  const ValueId active = silu(net, x);
  const ValueId mean = net.op("ReduceMean", {active, net.integers({2, 3})});
  const ValueId gate = net.op("Sigmoid", {conv(net, mean)});
  return conv(net, net.op("Mul", {active, gate}));
}

ValueId residual(GraphBuilder& net, ValueId x) {
  const ValueId stream = relu(net, x);
  const ValueId branch = conv(net, relu(net, conv(net, stream)));
  return conv(net, relu(net, net.op("Add", {stream, branch})));
}

ValueId split_and_join(GraphBuilder& net, ValueId x) {
  const ValueIds halves = net.op({.type = "Split", .attributes = {{"axis", int64_t{1}}}},
                                 {relu(net, x), net.integers({1, 1})}, 2);
  const ValueId joined =
      net.op("Concat", {halves[1], conv(net, halves[0], 1), halves[0]}, {{"axis", int64_t{1}}});
  return conv(net, joined, 4);
}

ValueId sliced(GraphBuilder& net, ValueId x) {
  const auto one = [&](int64_t value) { return net.integers({value}); };
  return conv(net, net.op("Slice", {relu(net, x), one(-1), one(2), one(1)}), 1);
}

ValueId gelu(GraphBuilder& net, ValueId x) {
  const ValueId sums = linear(net, norm(net, tokens(net, x)));
  const ValueId gate = net.op("Add", {net.op("Erf", {sums}), net.scalar(1)});
  return linear(net, net.op("Div", {net.op("Mul", {sums, gate}), net.scalar(2)}));
}

ValueId norm_before_residual(GraphBuilder& net, ValueId x) {
  const ValueId normed = norm(net, tokens(net, x));
  return net.op("Add", {normed, linear(net, normed)});
}

ValueId grouped(GraphBuilder& net, ValueId x) {
  const ValueId wide =
      relu(net, net.op("Conv", {relu(net, x), net.weights({4, 1, 3, 3})}, {{"group", int64_t{2}}}));
  const ValueId up = relu(net, net.op("ConvTranspose", {wide, net.weights({4, 2, 3, 3})}));
  return conv(net, up);
}

ValueId pooled_head(GraphBuilder& net, ValueId x) {
  const ValueId flat = net.op("Flatten", {net.op("GlobalAveragePool", {relu(net, x)})});
  return net.op("Gemm", {flat, net.weights({5, 2})}, {{"transB", int64_t{1}}});
}

size_t count_multiplies(const Graph& graph) {
  return static_cast<size_t>(std::count_if(graph.nodes().begin(), graph.nodes().end(),
                                           [](const Node& node) { return node.op->is("Mul"); }));
}

class ChannelScaling : public ::testing::TestWithParam<Between> {};

TEST_P(ChannelScaling, LeavesTheResultsTheSame) {
  GraphBuilder net;
  const Graph graph = net.finish({GetParam().build(net, conv(net, net.input("x", input_shape())))});
  const Layout layout = find_layout(graph, {});
  const std::vector<ChannelGroup> groups =
      find_channel_groups(ShapeWalk(graph, {{DType::Float32, input_shape()}}), layout, true);
  std::mt19937 random(3);
  GroupFactors factors;
  size_t readers = 0;
  for (const ChannelGroup& group : groups) {
    factors.emplace_back(group.channel_count);
    std::generate(factors.back().begin(), factors.back().end(),
                  [&] { return std::exp2(std::uniform_real_distribution<float>(-4, 4)(random)); });
    readers += group.readers.size();
  }
  EXPECT_EQ(readers, layout.layers.size());

  const CalibratedGraph scaled = ChannelScaler(graph, layout, groups).scale(factors);
  EXPECT_LT(difference(graph, scaled.graph), 1e-5);
  // One is for the model's input.
  EXPECT_EQ(count_multiplies(scaled.graph), count_multiplies(graph) + 1 + GetParam().multiplies);
  for (const WeightedLayer& layer : scaled.layout.layers) {
    EXPECT_NE(scaled.layout.tensor_of[scaled.graph.node(layer.node).inputs.front()], kNone);
  }
}

INSTANTIATE_TEST_SUITE_P(
    Quantize, ChannelScaling,
    ::testing::Values(
        Between{"Relu6",
                [](GraphBuilder& net, ValueId x) {
                  return conv(net, net.op("Clip", {x, net.scalar(0), net.scalar(6)}));
                },
                0},
        Between{"Silu", [](GraphBuilder& net, ValueId x) { return conv(net, silu(net, x)); }, 1},
        Between{"SqueezeAndExcite", squeeze_and_excite, 2}, Between{"Residual", residual, 0},
        Between{"SplitAndJoin", split_and_join, 0}, Between{"Slice", sliced, 0},
        Between{"NormAndGelu", gelu, 0}, Between{"NormBeforeResidual", norm_before_residual, 1},
        Between{"Grouped", grouped, 0}, Between{"PooledHead", pooled_head, 0}),
    [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace plumb
