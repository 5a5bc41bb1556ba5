// Each rewrite that the quantizer makes of a float graph, against the plain operators.

#include <gmock/gmock.h>

#include <cmath>

#include "helpers/graph_builder.h"
#include "kernels/thread_pool.h"
#include "ops/evaluate.h"
#include "quantize/equalization.h"
#include "quantize/split_concat.h"
#include "quantize/tidl/arithmetic.h"
#include "quantize/tidl/folding.h"

namespace plumb {
namespace {

using testing::GraphBuilder;

constexpr int64_t kSide = 6;

Shape input_shape() {
  return {1, 2, kSide, kSide};
}

class Noise final : public Samples {
 public:
  size_t size() const override { return 4; }
  Sample load(size_t index) const override {
    std::mt19937 random(index);
    return {"noise", "noise", {testing::random_tensor(input_shape(), random, 3)}};
  }
};

ValueId conv(GraphBuilder& net, ValueId x, int64_t reads = 2) {
  return net.op("Conv", {x, net.weights({2, reads, 3, 3}), net.weights({2})},
                {{"pads", std::vector<int64_t>(4, 1)}});
}

/// The largest difference between two graphs' outputs, over the first's largest value. The outer
/// `margin` pixels are left out.
double difference(const Graph& expected, const Graph& actual, size_t margin = 0) {
  const Tensors inputs = Noise().load(9).inputs;
  const std::vector<double> a = interpret(expected, inputs).front().to_doubles();
  const std::vector<double> b = interpret(actual, inputs).front().to_doubles();
  const auto is_inner = [&](size_t at) { return at >= margin && at + margin < kSide; };
  double peak = 0;
  double largest = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    peak = std::max(peak, std::abs(a[i]));
    if (is_inner(i % kSide) && is_inner(i / kSide % kSide)) {
      largest = std::max(largest, std::abs(a[i] - b[i]));
    }
  }
  return largest / peak;
}

TEST(Equalization, ChangesWeightsButNotResults) {
  GraphBuilder net;
  const ValueId first = conv(net, net.input("x", input_shape()));
  const Graph graph =
      net.finish({conv(net, net.op("Clip", {first, net.scalar(0), net.scalar(6)}))});
  ThreadPool pool(1);
  const Noise samples;
  Workspace workspace(graph, samples, pool);
  const Scheme scheme{.per_channel = false};
  const Graph equalized = equalize(*calibrate(graph, scheme, workspace), scheme).value_or(graph);
  EXPECT_NE(equalized.constant(equalized.node(0).inputs[1]).to_doubles(),
            graph.constant(graph.node(0).inputs[1]).to_doubles());
  EXPECT_LT(difference(graph, equalized), 1e-5);
}

TEST(SplitConcat, ComputesTheSameWithoutIt) {
  GraphBuilder net;
  const ValueId x = net.input("x", input_shape());
  const ValueId joined =
      net.op("Concat", {x, conv(net, x), net.op("Relu", {x})}, {{"axis", int64_t{1}}});
  const Graph graph = net.finish({conv(net, joined, 6)});
  ThreadPool pool(1);
  const Noise samples;
  Workspace workspace(graph, samples, pool);
  RangeStatistics shapes;
  shapes.run(workspace, graph, {0});
  const Graph split = split_concat(graph, joined, shapes).value_or(graph);
  EXPECT_EQ(split.producer(joined), kNone);
  EXPECT_LT(difference(graph, split), 1e-5);
}

TEST(Layout, RoundsOnlyWhatLiesBetweenLayers) {
  GraphBuilder net;
  const ValueId x = net.input("x", input_shape());
  const ValueId sums = conv(net, x);
  const ValueId rectified = net.op("Relu", {sums});
  const ValueId last = conv(net, rectified);
  const Graph graph = net.finish({net.op("Softmax", {last})});
  const Layout layout = find_layout(graph, false);
  EXPECT_NE(layout.tensor_of[x], kNone);
  EXPECT_EQ(layout.tensor_of[sums], kNone);
  EXPECT_NE(layout.tensor_of[rectified], kNone);
  EXPECT_EQ(layout.tensor_of[last], kNone);
  EXPECT_NE(find_layout(graph, true).tensor_of[last], kNone);
}

Graph normalized_conv() {
  GraphBuilder net;
  const ValueId scaled = net.op("Mul", {net.weights({2, 1, 1}), net.input("x", input_shape())});
  const ValueId variance = net.constant(Tensor::vector<float>({0.5, 2}));
  const ValueId norm = net.op("BatchNormalization", {scaled, net.weights({2}), net.weights({2}),
                                                     net.weights({2}), variance});
  return net.finish({conv(net, norm)});
}

TEST(TidlFolding, ChangesTheBorderAlone) {
  const Graph graph = normalized_conv();
  const tidl::Folded folded =
      tidl::fold_normalizations(graph, {.pictures = {.mean = {100, 120}, .scale = {0.02}}});
  ASSERT_EQ(folded.borders.size(), 1);
  EXPECT_EQ(folded.borders.front().folded.size(), 4);
  EXPECT_LT(difference(graph, folded.graph, 1), 1e-4);
  EXPECT_GT(difference(graph, folded.graph), 0.01);
}

TEST(TidlFolding, PadsAnInputWithTheMeanOnlyIfAsked) {
  const Graph graph = normalized_conv();
  EXPECT_EQ(tidl::fold_normalizations(graph, {.fold = 2}).borders.size(), 1);
  EXPECT_EQ(
      difference(graph, tidl::fold_normalizations(graph, {.fold = 2, .pads_input = true}).graph),
      0);
  EXPECT_EQ(difference(graph, tidl::fold_normalizations(graph, {.fold = 0}).graph), 0);
}

TEST(TidlArithmetic, ClipsWeightsFarAboveTheirMedian) {
  EXPECT_EQ(tidl::clipping_limit(Tensor::vector<float>({0.1F, -0.3F, 40}), 8), 7);
  EXPECT_TRUE(std::isinf(tidl::clipping_limit(Tensor::vector<float>({0.1F, -0.3F, 14}), 8)));
}

}  // namespace
}  // namespace plumb
